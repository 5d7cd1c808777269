//go:build unix

package main

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/bcrypt"

	"github.com/restante-mq/restante/integration/testserver"
)

const (
	openSession = "sub -c -i reader -E"
	ownSettings = "data: {connectionSettings: [{name: QueueServer, driver: Sqlite, value: restante.db}]}\n"
)

func resumeSession(n int) string { return fmt.Sprintf("sub -c -i reader -C %d", n) }

func newServeTest(t *testing.T) scratch {
	t.Helper()
	t.Parallel()
	needMosquittoClients(t)
	return newScratch(t)
}

func TestServeDeliversEverythingAfterAKill(t *testing.T) {
	t.Parallel()
	for engine, version := range map[string]string{"SQLite": " -V 311", "PostgreSQL": " -V 5"} {
		t.Run(engine, func(t *testing.T) {
			s := newServeTest(t)
			dsn := s.dsn()
			if engine == "PostgreSQL" {
				dsn = testserver.Shared(t, testserver.Postgres).NewDatabase(t)
			}
			const n = 500
			first := s.serve("--dsn", dsn, "--lock-lease=3s")
			port := first.active(1)
			port.do("", openSession+version)
			port.do(numberedLines(n), "pub -l"+version)
			first.stop(os.Kill)

			require.Equal(t, numberedLines(n), s.serve("--dsn", dsn).active(1).do("", resumeSession(n)+version))
		})
	}
}

func TestServeStopsCleanlyAndAStandbyTakesOver(t *testing.T) {
	s := newServeTest(t)
	// So long a lease shows that the lock is released, and does not run out.
	active := s.serve("--lock-lease=1h")
	active.active(1).do("", openSession)
	for i, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		port, standby := active.active(1), s.serve("--lock-lease=1h")
		standby.awaitLog(fmt.Sprintf(`pid %d" holds the broker lock`, active.cmd.Process.Pid))
		port.do("", fmt.Sprint("pub -m ", i))
		require.Empty(t, standby.read(standby.stdout))

		silent := port.dial()
		older, _ := port.connect(4)
		newer, _ := port.connect(5)
		require.Zero(t, active.stop(signal))
		require.Empty(t, port.rest(silent))
		require.Empty(t, port.rest(older))
		require.Regexp(t, "^e0..8b", fmt.Sprintf("%x", port.rest(newer)), "a DISCONNECT for a server shutting down")
		require.NotContains(t, active.log(), "restante:")
		active = standby
	}
	require.Equal(t, "0\n1\n", active.active(1).do("", resumeSession(2)))

	standby := s.serve()
	standby.awaitLog("Standing by")
	require.Zero(t, standby.stop(syscall.SIGTERM))
}

func TestServeStopsServingOnceItHasLostTheLock(t *testing.T) {
	s := newServeTest(t)
	// On SQLite, a process paused in a write would hold up every other.
	dsn := "--dsn=" + testserver.Shared(t, testserver.Postgres).NewDatabase(t)
	first := s.serve(dsn, "--lock-lease=3s")
	port := first.active(1)
	port.do("", openSession)
	port.do("", "pub -m before")
	client, _ := port.connect(4)

	second := s.serve(dsn)
	second.awaitLog("Standing by")
	first.signal(syscall.SIGSTOP)
	second.active(1).do("", "pub -m between")
	first.signal(syscall.SIGCONT)
	require.Empty(t, port.rest(client))
	first.awaitLog("lost the broker lock")
	first.awaitLog("Standing by")

	require.Zero(t, second.stop(syscall.SIGTERM))
	require.Equal(t, "before\nbetween\n", first.active(2).do("", resumeSession(2)))
}

func TestServeComesBackAfterAnOutage(t *testing.T) {
	s := newServeTest(t)
	database := testserver.Start(t, testserver.Postgres)
	broker := s.serve("--dsn", database.NewDatabase(t), "--lock-lease=3s")
	port := broker.active(1)
	port.do("", openSession)
	port.do("", "pub -m kept")
	require.NoError(t, database.Kill())
	broker.awaitLog("lost the broker lock")
	require.NoError(t, database.Restart())
	require.Equal(t, "kept\n", broker.active(2).do("", resumeSession(1)))
}

func TestServeAdmitsOnlyItsUsersAndOnlyOverTLS(t *testing.T) {
	s := newServeTest(t)
	hash, err := bcrypt.GenerateFromPassword([]byte("hunter2-hashed"), bcrypt.MinCost)
	require.NoError(t, err)
	require.NoError(t, os.Mkdir(s.path("etc"), 0o700))
	s.writeCertificate("etc/cert.pem", "etc/key.pem")
	s.write("etc/settings.yaml", ownSettings+`
serve:
  users:
    - {name: writer, password: hunter2-plain}
    - {name: reader, passwordHash: `+string(hash)+`}
  tls: {certificate: cert.pem, key: key.pem}`)
	broker := s.serve("--config=etc/settings.yaml")
	port := broker.active(1)
	require.Equal(t, "mqtts", port.url.Scheme)

	const secure = " --cafile etc/cert.pem"
	const writer, reader = " -u writer -P hunter2-plain", " -u reader -P hunter2-hashed"
	port.do("", openSession+reader+secure)
	for _, login := range []string{"", " -u writer", " -u writer -P hunter2-hashed", " -u reader -P hunter2-plain -V 5", " -u hunter2 -P hunter2-plain"} {
		require.NotZero(t, port.try("", "pub -m refused"+login+secure).code, login)
	}
	require.NotZero(t, port.try("", "pub -m unencrypted"+writer).code)
	port.do("", "pub -m admitted"+writer+secure)
	require.Equal(t, "admitted\n", port.do("", resumeSession(1)+reader+secure))

	require.Zero(t, broker.stop(syscall.SIGTERM))
	require.Equal(t, 5, strings.Count(broker.log(), "bad username or password"))
	require.NotContains(t, broker.log(), "hunter2")
}

func TestServeReadsPEMFilesThatBeginWithAByteOrderMark(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.writeCertificate("cert.pem", "key.pem")
	for _, name := range []string{"cert.pem", "key.pem"} {
		text, err := os.ReadFile(s.path(name))
		require.NoError(t, err)
		s.write(name, "\ufeff"+string(text))
	}
	s.write("settings.yaml", ownSettings+"serve: {tls: {certificate: cert.pem, key: key.pem}}")
	require.Equal(t, "mqtts", s.serve("--config=settings.yaml").active(1).url.Scheme)
}

func TestServeEndsOnlyTheConnectionThatSentABadPacket(t *testing.T) {
	s := newServeTest(t)
	broker := s.serve("--max-body=1KiB")
	port := broker.active(1)
	port.do("", openSession)
	for name, packet := range map[string]string{
		"a subscription without its options": "\x82\x06\x00\x01\x00\x00\x01t",
		"a publish to a wildcard":            "\x30\x0b\x00\x01#\x00hunter2",
		"the start of a 1 MiB publish":       "\x30\x80\x80\x40",
	} {
		conn, connack := port.connect(5)
		require.Contains(t, string(connack), "\x27\x00\x02\x04\x0f", "a Maximum Packet Size of 129 KiB and 15 bytes")
		_, err := conn.Write([]byte(packet))
		require.NoError(t, err, name)
		port.rest(conn)
	}
	largest := strings.Repeat("x", 1<<10)
	port.try(largest+"x", "pub -s -V 5")
	port.do(largest, "pub -s")
	require.Equal(t, largest+"\n", port.do("", resumeSession(1)))

	require.Zero(t, broker.stop(syscall.SIGTERM))
	require.Equal(t, 3, strings.Count(broker.log(), "closed a connection"))
	require.NotContains(t, broker.log(), "hunter2")
	require.NotContains(t, broker.log(), "104 117 110", "the payload as numbers")
}

func TestServeGivesAMessageNoExpiryButItsPublishers(t *testing.T) {
	port := newServeTest(t).serve().active(1)
	port.do("", "pub -V 5 -r -m lasting")
	require.Equal(t, "lasting:\n", port.do("", "sub -V 5 -C 1 -F %p:%E"))
	port.do("", "pub -V 5 -r -m week -D publish message-expiry-interval 604800")
	require.Regexp(t, `^week:604\d{3}\n$`, port.do("", "sub -V 5 -C 1 -F %p:%E"))
}

func TestServeFailsOnAPortInUseAndReleasesTheLock(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	taken := s.serve("--broker=Other").active(1).url.Host
	got := s.finish(s.command("serve", "--identity=test", "--lock-lease=1h", "--mqtt", taken), "")
	require.Equal(t, outcome{code: exitFailure, stderr: got.stderr}, got)
	require.Contains(t, got.stderr, "address already in use")
	s.serve().active(1)
}

func TestServeRunsOnTheSettingsInItsHelp(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	_, example, _ := strings.Cut(s.do("serve", "--help"), ":\n\n")
	example, _, _ = strings.Cut(example, "\n\n")
	s.write("settings.yaml", strings.NewReplacer("${SENSOR_PASSWORD}", "hunter2", "${ADMIN_PASSWORD}", "hunter3").Replace(example))
	s.writeCertificate("cert.pem", "key.pem")
	require.Equal(t, "mqtts", s.serve("--config=settings.yaml").active(1).url.Scheme)
}

// The store cannot be opened, so nothing listens even if a check lets the command through.
func TestServeChecksItsFlagsAndSettingsBeforeTheStore(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.write("restante.db", numberedLines(500))
	s.write("open.yaml", ownSettings+"serve: {users: []}")
	s.write("users.yaml", ownSettings+"serve: {users: [{name: a, password: hunter2}]}")
	s.write("typo.yaml", ownSettings+"serve: {user: [{name: a, password: hunter2}]}")
	const reachedStore = "not an? (SQLite )?database"
	for _, c := range []struct {
		flags string
		code  int
		want  string
	}{
		{"--mqtt 0.0.0.0:0", exitUsage, "beyond loopback.*--allow-anonymous"},
		{"--mqtt [::]:0 --config open.yaml", exitUsage, "beyond loopback.*--allow-anonymous"},
		{"--mqtt 0.0.0.0:0 --allow-anonymous", exitFailure, reachedStore},
		{"--mqtt 0.0.0.0:0 --config users.yaml", exitUsage, "unencrypted.*--allow-plaintext"},
		{"--stomp 0.0.0.0:0 --config users.yaml", exitUsage, "unencrypted.*--allow-plaintext"},
		{"--http 0.0.0.0:0 --config users.yaml", exitUsage, "unencrypted.*--allow-plaintext"},
		{"--mqtt 0.0.0.0:0 --zeromq 0 --config users.yaml --allow-anonymous", exitUsage, "unencrypted.*--allow-plaintext"},
		{"--mqtt 0.0.0.0:0 --config users.yaml --allow-plaintext", exitFailure, reachedStore},
		{"--mqtt 0.0.0.0:0 --allow-plaintext", exitUsage, "beyond loopback.*--allow-anonymous"},
		{"--http 0 --config users.yaml", exitFailure, "(?s)no user can open the dashboard.*" + reachedStore},
		{"--max-connections 0", exitUsage, "must be from 1 to"},
		{"--max-connections 2147483647", exitUsage, "must be from 1 to.*ulimit"},
		{"--mqtt localhost:0", exitFailure, reachedStore},
		{"--mqtt 0 --config users.yaml --allow-anonymous", exitUsage, "cannot be used with users"},
		{"--mqtt 0 --config typo.yaml", exitFailure, `typo.yaml: invalid settings: line 2: unknown key "user"`},
		{"--mqtt 0 --lock-lease 0s", exitUsage, "at least 100ms"},
		{"--stomp 0.0.0.0:0", exitUsage, "beyond loopback.*--allow-anonymous"},
		{"--mqtt-ws 0.0.0.0:0", exitUsage, "beyond loopback.*--allow-anonymous"},
		{"--stomp-ws 0.0.0.0:0 --config users.yaml", exitUsage, "unencrypted.*--allow-plaintext"},
		{"--stomp-ws 0 --ws-origin app.example", exitUsage, "--ws-origin.*give a scheme"},
		{"--zeromq 0", exitFailure, reachedStore},
		{"--zeromq 0.0.0.0:0", exitUsage, "zeromq has no login.*--allow-anonymous"},
		{"--zeromq 0 --config users.yaml", exitUsage, "zeromq has no login.*--allow-anonymous"},
		{"--zeromq 0 --config users.yaml --allow-anonymous", exitFailure, reachedStore},
		{"--zeromq-ports 1,2", exitUsage, "three ports"},
		{"--recover a=Size-Per-Topic:1KiB --recover >=none", exitFailure, reachedStore},
		{"--recover a=count:0", exitUsage, "count:100"},
		{"--recover last", exitUsage, "PATTERN="},
		{"--recover >.a=last", exitUsage, "pattern"},
		{"--memory-limit 0", exitUsage, "must be positive"},
		{"--store-limit lots", exitUsage, "give a size"},
		{"--mqtt=", exitUsage, "HOST:PORT"},
	} {
		got := s.finish(s.command(strings.Fields("serve "+c.flags)...), "")
		require.Equal(t, outcome{code: c.code, stderr: got.stderr}, got, c.flags)
		require.Regexp(t, c.want, got.stderr, c.flags)
		require.NotContains(t, got.stderr, "hunter2")
	}
}

func TestServeWithoutAnAddressChoosesTheUsualOnesOnLoopback(t *testing.T) {
	endpoints, err := endpointsOf(protocolFlags())
	require.NoError(t, err)
	var urls []string
	for _, endpoint := range endpoints {
		urls = append(urls, endpoint.Name()+"://"+endpoint.Address.String())
		require.Equal(t, endpoint.WebSocket, endpoint.Optional)
	}
	require.Equal(t, []string{
		"mqtt://127.0.0.1:1883", "mqtt-ws://127.0.0.1:9001", "stomp://127.0.0.1:61613", "stomp-ws://127.0.0.1:61614", "http://127.0.0.1:8161",
	}, urls)
}
