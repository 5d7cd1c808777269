//go:build unix

package relay_test

import (
	"encoding/json"
	"strings"
	"syscall"
	"testing"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/faultproxy"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/testserver"
)

// startOrdersStream returns a server with a stream on the subject "orders", and a client of it.
func startOrdersStream(t *testing.T) (address string, conn *nats.Conn) {
	broker, err := natsserver.NewServer(&natsserver.Options{
		Host: "127.0.0.1", Port: natsserver.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true,
		Authorization: "right", AuthTimeout: 60,
	})
	require.NoError(t, err)
	broker.Start()
	t.Cleanup(broker.Shutdown)
	require.True(t, broker.ReadyForConnections(time.Minute))
	conn, err = nats.Connect(broker.ClientURL(), nats.Token("right"))
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	js, err := conn.JetStream()
	require.NoError(t, err)
	_, err = js.AddStream(&nats.StreamConfig{Name: "orders"})
	require.NoError(t, err)
	return broker.Addr().String(), conn
}

// The command's exit codes.
const exitFailure, exitUsage = 1, 2

func TestTheRelayAndIngestCommands(t *testing.T) {
	t.Parallel()
	program := testserver.BuildRestante(t).Program
	t.Run("repeats the ID after a kill and stops cleanly", func(t *testing.T) { killAndStop(t, testserver.NewRestante(t, program)) })
	t.Run("explains why it cannot start", func(t *testing.T) { failToStart(t, testserver.NewRestante(t, program)) })
	t.Run("ingests each message once across a kill", func(t *testing.T) { killIngest(t, testserver.NewRestante(t, program)) })
	t.Run("explains why it cannot ingest", func(t *testing.T) { failToIngest(t, testserver.NewRestante(t, program)) })
}

func killAndStop(t *testing.T, restante *testserver.Restante) {
	address, conn := startOrdersStream(t)
	published, err := conn.SubscribeSync("orders")
	require.NoError(t, err)
	require.NoError(t, conn.Flush())
	receipt, err := restante.Command("send", "out", "green tea", "--header", "customer=7").Output()
	require.NoError(t, err)
	requirePublished := func() {
		m, err := published.NextMsg(fixture.Patience)
		require.NoError(t, err)
		require.Equal(t, []string{strings.TrimSpace(string(receipt)), "7", "green tea"},
			[]string{m.Header.Get("restante-id"), m.Header.Get("customer"), string(m.Data)})
	}

	proxy := faultproxy.Start(t, address)
	proxy.StallAfter(faultproxy.Contains("green tea"))
	doomed := restante.Command("relay", "out", "nats://right@"+proxy.Addr()+"/orders", "--lease", "500ms")
	require.NoError(t, doomed.Start())
	requirePublished()
	require.NoError(t, doomed.Process.Kill())
	require.Error(t, doomed.Wait())

	var output fixture.Log
	survivor := restante.Command("relay", "out", "nats://right@"+address+"/orders")
	survivor.Stdout, survivor.Stderr = &output, &output
	require.NoError(t, survivor.Start())
	requirePublished()
	fixture.Until(t, "the message is acknowledged", func() bool {
		printed, err := restante.Command("stats", "--json").Output()
		require.NoError(t, err)
		type counts struct{ Ready, Delayed, Leased, Dead int }
		var stats struct{ Queues []counts }
		require.NoError(t, json.Unmarshal(printed, &stats))
		return len(stats.Queues) == 0 || stats.Queues[0] == counts{}
	})
	require.NoError(t, survivor.Process.Signal(syscall.SIGTERM))
	require.NoError(t, survivor.Wait())
	require.Empty(t, output.String())
}

func failToStart(t *testing.T, restante *testserver.Restante) {
	address, _ := startOrdersStream(t)
	down := faultproxy.Start(t, address)
	down.Refuse()
	for _, c := range []struct {
		args []string
		code int
		want string
	}{
		{[]string{"nats://secret@" + address + "/orders"}, exitFailure, "Authorization Violation"},
		{[]string{"nats://secret@" + down.Addr() + "/orders", "--start-timeout", "200ms"}, exitFailure, "no connection within 200ms"},
		{[]string{"nats://secret@" + address + "/orders?retries=3"}, exitUsage, `unknown option "retries"`},
		{[]string{"ftp://me:secret@" + address}, exitUsage, "amqp://, nats://, kafka://, mqtt:// or stomp://"},
		{[]string{"amqps://me:secret@" + address}, exitUsage, "?queue=NAME"},
		{[]string{"kafka+tls://me:secret@" + address}, exitUsage, "must be a topic"},
		{[]string{"mqtts://me:secret@" + address}, exitUsage, "must be a topic"},
		{[]string{"nats://" + address + "/orders", "--window", "0"}, exitUsage, "must be positive"},
		{[]string{"nats://" + address + "/orders", "--window", "1001"}, exitUsage, "between 1 and 1000"},
	} {
		var stderr strings.Builder
		command := restante.Command(append([]string{"relay", "out"}, c.args...)...)
		command.Stderr = &stderr
		require.Error(t, command.Run())
		require.Equal(t, c.code, command.ProcessState.ExitCode(), "%v: %s", c.args, &stderr)
		require.Contains(t, stderr.String(), c.want)
		require.NotContains(t, stderr.String(), "secret")
	}
}
