package serve

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnAddressWithoutAHostIsLoopback(t *testing.T) {
	for text, want := range map[string]string{
		"1884": "127.0.0.1:1884", ":1884": "127.0.0.1:1884", "0": "127.0.0.1:0", "127.0.0.2:1": "127.0.0.2:1", "[::1]:1": "[::1]:1",
	} {
		address, err := ParseAddress(text)
		require.NoError(t, err, text)
		require.Equal(t, want, address.String())
		require.True(t, address.IsLoopback(), text)
	}
}

func TestAMalformedAddressIsRefused(t *testing.T) {
	for _, text := range []string{"", ":", "localhost", "127.0.0.1", "127.0.0.1:", "65536", "-1", "::1", "mqtt://127.0.0.1:1883"} {
		_, err := ParseAddress(text)
		require.ErrorContains(t, err, "HOST:PORT", text)
	}
}
