package stomp

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/adapters/internal/stompframe"
)

func FuzzNoHeaderMakesANegativeTime(f *testing.F) {
	f.Add("-1", "5")
	f.Add("9223372036854775807", "9223372036854775807")
	f.Fuzz(func(t *testing.T, expires, delay string) {
		headers := []stompframe.Header{{Name: expiresHeader, Value: expires}, {Name: "AMQ_SCHEDULED_DELAY", Value: delay}}
		if m, err := messageOf(&stompframe.Frame{Headers: headers}); err == nil {
			require.GreaterOrEqual(t, min(m.TTL, m.Delay), 0*m.TTL)
		}
	})
}
