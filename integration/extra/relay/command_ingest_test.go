//go:build unix

package relay_test

import (
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/faultproxy"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/testserver"
	"github.com/restante-mq/restante/integration/teststore"
)

func killIngest(t *testing.T, restante *testserver.Restante) {
	n := startNATS(t)
	name, messages := n.create(t, jetstream.StreamConfig{}), teststore.Numbered("m", 500)
	n.fill(t, name, messages)
	url := n.url() + "/" + name + n.quickConsumer(t, name)

	proxy, proxied := faultproxy.StartURL(t, url)
	acknowledging := proxy.StallBefore(faultproxy.Contains("+ACK"))
	doomed := restante.Command("ingest", proxied, "in", "--window", "100")
	require.NoError(t, doomed.Start())
	fixture.Receive(t, "the first acknowledgement", acknowledging)
	require.NoError(t, doomed.Process.Kill())
	require.Error(t, doomed.Wait())
	proxy.Close()

	var told strings.Builder
	survivor := restante.Command("ingest", url, "in", "--until-empty")
	survivor.Stderr = &told
	require.NoError(t, survivor.Run(), "%s", &told)
	require.Regexp(t, `^Ingested \d+ messages?, passed over [\d,]+ duplicates?\.\n$`, told.String())
	var want strings.Builder
	for _, m := range messages {
		want.WriteString(string(m.Body) + "\n")
	}
	received, err := restante.Command("receive", "in").Output()
	require.NoError(t, err)
	require.Equal(t, want.String(), string(received))
}

func failToIngest(t *testing.T, restante *testserver.Restante) {
	address, _ := startOrdersStream(t)
	url := "nats://secret@" + address + "/orders"
	for _, c := range []struct {
		args []string
		code int
		want string
	}{
		{[]string{url, "in"}, exitFailure, "Authorization Violation"},
		{[]string{"in", url}, exitUsage, "the URL comes first"},
		{[]string{url, ""}, exitUsage, "queue name is empty"},
		{[]string{url + ".>.new", "in"}, exitUsage, "must be a subject"},
		{[]string{url + "?consumer=a.b", "in"}, exitUsage, "the name of a stream or a consumer"},
		{[]string{"KAFKA://me:secret@" + address + "/t?key_header=k", "in"}, exitUsage, `unknown option "key_header"`},
		{[]string{url, "in", "--remember", "0"}, exitUsage, "must be positive"},
	} {
		command := restante.Command(append([]string{"ingest"}, c.args...)...)
		var told strings.Builder
		command.Stderr = &told
		require.Error(t, command.Run())
		require.Equal(t, c.code, command.ProcessState.ExitCode(), "%v: %s", c.args, &told)
		require.Contains(t, told.String(), c.want)
		require.NotContains(t, told.String(), "secret")
	}
}
