//go:build unix

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAKeepAliveIsLoweredToTheLimitAndNeverCutShort(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	address := s.serve("--max-keepalive=1m").urls(1)["mqtt"]
	const serverKeepAlive = "\x13\x00\x3c"
	for seconds, lowered := range map[string]bool{"\x00\x00": true, "\x00\x3d": true, "\x00\x3c": false, "\x00\x0a": false} {
		connack := s.speakMQTT(dial(address, nil)).ask(0x10, shortText("MQTT")+"\x05\x02"+seconds+"\x00"+shortText("new"))
		if lowered {
			assert.Contains(t, connack, serverKeepAlive)
		} else {
			assert.NotContains(t, connack, serverKeepAlive)
		}
	}

	old := s.speakMQTT(dial(address, nil))
	const wrapsToZero = "\xaa\xab" // with a half added, in 16 bits
	require.Equal(t, "\x20\x00\x00", old.ask(0x10, shortText("MQTT")+"\x04\x02"+wrapsToZero+shortText("old")))
	assert.Equal(t, "\xd0", old.ask(0xc0, ""))
}
