//go:build unix

package main

import (
	"fmt"
	"io"
	"net"
	"net/url"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/restante-mq/restante/integration/fixture"

	"github.com/stretchr/testify/require"
)

// limitDescriptors makes a command run under that limit, both soft and hard.
func (s scratch) limitDescriptors(command *exec.Cmd, limit int) *exec.Cmd {
	command.Path = "/bin/sh"
	command.Args = append([]string{"sh", "-c", fmt.Sprintf(`ulimit -n %d && exec "$@"`, limit), "sh"}, command.Args...)
	return command
}

// urls waits for n of them, and returns them by scheme.
func (b served) urls(n int) map[string]*url.URL {
	b.Helper()
	urls := map[string]*url.URL{}
	for i := range n {
		address := b.active(i + 1).url
		urls[address.Scheme+address.Path] = address // a WebSocket's path names its protocol
	}
	return urls
}

func TestAFloodOfConnectionsCostsNeitherTheStoreNorTheClients(t *testing.T) {
	s := newServeTest(t)
	broker := s.serveBy(s.limitDescriptors(s.command("serve", "--dsn=dir:store", "--mqtt=0", "--stomp=0", "--zeromq=0", "--http=0"), 1024))
	urls := broker.urls(4)
	port := mqttPort{s, urls["mqtt"]}
	port.do("", openSession)
	early := s.connectSTOMP(urls["stomp"])

	// Each round writes more than the store keeps in memory, so that it must open files.
	large := strings.Repeat("x", 3<<20)
	for scheme, start := range map[string]string{"mqtt": "", "stomp": "CONN", "zeromq": "", "http": "GET /"} {
		var flood []net.Conn
		for range 1100 {
			conn := mqttPort{s, urls[scheme]}.dial()
			_, err := io.WriteString(conn, start)
			require.NoError(t, err)
			flood = append(flood, conn)
		}
		require.Equal(t, "200 ready\n", s.fetch(urls["http"], "readyz"), scheme)
		for range 3 {
			require.Contains(t, early.ask("SEND\ndestination:/queue/q\npersistent:true\nreceipt:r\n\n"+large), "RECEIPT", scheme)
		}
		s.connectSTOMP(urls["stomp"])
		port.do("", "pub -m "+scheme)
		require.Equal(t, scheme+"\n", port.do("", resumeSession(1)))
		for _, conn := range flood {
			conn.Close()
		}
	}
	require.Contains(t, s.fetch(urls["http"], "metrics"), "\nrestante_max_connections 512\n")
	require.Zero(t, broker.stop(syscall.SIGTERM))
	require.Contains(t, broker.log(), "to make room")
	require.NotRegexp(t, "too many open files|short of descriptors|lost the broker lock", broker.log())
}

func TestAFullBrokerSaysSoAndStillAnswersItsOperator(t *testing.T) {
	s := newServeTest(t)
	urls := s.serve("--stomp=0", "--http=0", "--max-connections=2").urls(3)
	port := mqttPort{s, urls["mqtt"]}
	first, _ := port.connect(4)
	s.connectSTOMP(urls["stomp"])

	require.Regexp(t, "(?i)busy|unavailable|quota", port.try("", "pub -m x -V 5").stderr)
	require.Regexp(t, "(?i)unavailable", port.try("", "pub -m x -V 311").stderr)
	third := s.speakSTOMP(net.Dial("tcp", urls["stomp"].Host))
	require.Regexp(t, "(?s)^ERROR.*too many connections", third.ask("CONNECT\naccept-version:1.2\n\n"))
	require.Equal(t, "200 ready\n", s.fetch(urls["http"], "readyz"))
	require.Contains(t, s.fetch(urls["http"], "metrics"), "\nrestante_connections 2\n")

	require.NoError(t, first.Close())
	fixture.Until(s, "there is room", func() bool { return port.try("", "pub -m x").code == 0 })
}
