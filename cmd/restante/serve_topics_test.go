//go:build unix

package main

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMQTTAndSTOMPAndTheCommandShareOneSetOfTopics(t *testing.T) {
	s := newServeTest(t)
	broker, address := s.serveSTOMP()
	port, stomp := broker.active(1), s.connectSTOMP(address)
	s.runBinary("", "subscribe", "heat", "plant.*.heat", "--identity=test")
	require.Contains(t, stomp.ask("SUBSCRIBE\nid:1\ndestination:/topic/plant.>\nreceipt:r\n\n"), "RECEIPT")
	port.do("", "pub -V 5 -t plant/7.5/heat -m 21 -D publish user-property unit C -D publish response-topic replies/7")
	require.Regexp(t, `(?s)^MESSAGE\ndestination:/topic/plant.7/5.heat\n.*reply-to:/topic/replies.7\n.*unit:C\n.*\n21$`, stomp.next())
	require.Equal(t, "21\n", s.runBinary("", "receive", "heat", "--identity=test"))

	port.do("", "sub -c -i away -t replies/+ -E")
	port.do("", "pub -r -t replies/0 -m ready") // the retained message shows that the subscriber is there
	live := port.begin("-V 5 -C 4 -t replies/+ -F %t|%P|%p")
	expect := func(line string) {
		t.Helper()
		require.True(t, live.Scan())
		require.Equal(t, line, live.Text())
	}
	expect("replies/0||ready")
	require.Contains(t, stomp.ask("SEND\ndestination:/topic/replies.7\nunit:F\nreceipt:r\n\nstomp"), "RECEIPT")
	expect("replies/7|unit:F|stomp")
	require.Contains(t, stomp.ask("SEND\ndestination:/topic/replies.7\npersistent:false\nreceipt:r\n\nfleeting"), "RECEIPT")
	expect("replies/7||fleeting")
	s.runBinary("", "publish", "replies.8", "command", "--identity=test")
	expect("replies/8||command")

	require.Zero(t, broker.stop(syscall.SIGTERM))
	s.runBinary("", "publish", "replies.9", "meanwhile", "--identity=test")
	require.Equal(t, "ready\nstomp\nfleeting\ncommand\nmeanwhile\n", s.serve().active(1).do("", "sub -c -i away -t none -C 5"))
}
