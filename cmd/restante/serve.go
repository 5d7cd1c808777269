package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/restante-mq/restante/adapters/socket"
	"github.com/restante-mq/restante/cmd/restante/internal/serve"
	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/internal/webguard"
	"github.com/restante-mq/restante/storage"
)

// server runs a broker on the store.
type server struct {
	*app
	// broker is filled in by the flags, then by prepare and serve.
	broker         serve.Broker
	protocols      []*protocolFlag
	allowAnonymous bool
	allowPlaintext bool
	maxKeepAlive   time.Duration
	hangUps        chan os.Signal
}

func (a *app) serveCommand() *cobra.Command {
	s := &server{app: a, protocols: protocolFlags()}
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run an MQTT, STOMP and ZeroMQ broker on the store, with a dashboard",
		Long: `Run a broker that stores each persistent message before it acknowledges it, until
Ctrl-C or SIGTERM. Each URL that it listens on is printed on standard output.

An ADDR is HOST:PORT, or a port alone for loopback. Port 0 takes a free one. With
no address, MQTT, STOMP and the dashboard are served on loopback, at ports 1883,
61613 and 8161, and MQTT and STOMP over WebSocket at 9001 and 61614 if those are
free. With --http alone it takes no lock, and can run beside any program.

Of the instances that share a store and a broker name, one holds the broker lock
and listens. The others stand by until it stops.

Users and TLS come from the file that --config names, and SIGHUP reloads them. The
file also chooses the store:

  data:
    connectionSettings:
      - {name: QueueServer, driver: Sqlite, value: restante.db}
  serve:
    users:
      - {name: sensor, password: "${SENSOR_PASSWORD}", send: [plant.>], receive: []}
      - {name: admin, password: "${ADMIN_PASSWORD}", role: operator}
    tls: {certificate: cert.pem, key: key.pem}`,
		Example: `  restante serve
  restante serve --http 8161
  restante serve --mqtt 1884 --dsn sqlite:broker.db
  restante serve --stomp 61613 --recover 'prices.>=last' --store-limit 10GiB
  restante serve --stomp-ws 61614 --ws-origin https://app.example.com
  restante serve --mqtt 0.0.0.0:8883 --config settings.yaml`,
		PreRunE: s.prepare,
		RunE: func(command *cobra.Command, args []string) error {
			defer async.Background(command.Context(), s.reloadOnHangUp)()
			return a.onStore(s.serve)(command, args)
		},
	}
	flags := command.Flags()
	for _, f := range s.protocols {
		flags.Var(f, f.Name(), f.usage)
	}
	flags.DurationVar(&s.broker.LockLease, "lock-lease", 10*time.Second, "how long a standby waits after the active instance has died")
	flags.BoolVar(&s.allowAnonymous, "allow-anonymous", false, "listen beyond loopback although there are no users")
	flags.BoolVar(&s.allowPlaintext, "allow-plaintext", false, "take passwords beyond loopback without TLS, as behind a proxy that has it")
	flags.IntVar(&s.broker.MaxConnections, "max-connections", 0, "the most clients, of all protocols together (default half of ulimit -Hn, up to 10000)")
	flags.DurationVar(&s.maxKeepAlive, "max-keepalive", 0, "the longest keep-alive of an MQTT 5 client, so that a dead one's will comes sooner (default no limit)")
	flags.StringSliceVar(&s.broker.Web.Hosts, "http-host", nil, "a `NAME` by which the dashboard is reached, beside localhost and IP addresses; repeatable")
	flags.StringSliceVar(&s.broker.Origins, "ws-origin", nil, "an `ORIGIN` whose pages may open a WebSocket, such as https://app.example.com, or * for all; repeatable")
	addDeliveryFlags(flags, &s.broker.Delivery)
	return command
}

// prepare refuses what it can before the store is opened or created.
func (s *server) prepare(command *cobra.Command, _ []string) (err error) {
	s.catchHangUps()
	if s.broker.LockLease < 100*time.Millisecond {
		return misuse("--lock-lease must be at least 100ms")
	}
	if limit := s.maxKeepAlive; limit < 0 || limit > 12*time.Hour || limit%time.Second != 0 {
		return misuse("--max-keepalive must be whole seconds, up to 12h")
	}
	s.broker.MaxKeepAlive = uint16(s.maxKeepAlive / time.Second)
	if s.broker.Delivery.Limits.Memory == 0 {
		return misuse("--memory-limit must be positive")
	}
	if most := socket.MostClients(); command.Flags().Changed("max-connections") && (s.broker.MaxConnections < 1 || s.broker.MaxConnections > most) {
		return misuse("--max-connections must be from 1 to %d, which leaves the store some descriptors; for more, raise ulimit -n", most)
	}
	if _, err := webguard.ParseOrigins(s.broker.Origins...); err != nil {
		return misuse("--ws-origin: %v", err)
	}
	s.broker.Endpoints, err = endpointsOf(s.protocols)
	if err != nil {
		return err
	}
	s.started = true // a fault in the settings file is not wrong usage
	if s.flags.config != "" {
		text, err := s.flags.readConfig()
		if err != nil {
			return err
		}
		access, err := serve.ParseAccess(string(s.flags.config), text)
		if err != nil {
			return err
		}
		s.broker.Gate.Set(access)
	}
	return s.checkExposure(command.Context(), s.broker.Gate.Access())
}

// checkExposure refuses an endpoint that would admit strangers or carry passwords in the clear, unless a flag allows it.
func (s *server) checkExposure(ctx context.Context, access serve.Access) error {
	insecure := slices.ContainsFunc(s.broker.Endpoints, func(e serve.Endpoint) bool { return e.Protocol.Insecure })
	if s.allowAnonymous && access.HasUsers() && !insecure {
		return misuse("--allow-anonymous cannot be used with users in the settings file")
	}
	for _, endpoint := range s.broker.Endpoints {
		switch {
		case endpoint.Protocol.Insecure && !s.allowAnonymous && (access.HasUsers() || !endpoint.Address.IsLoopback()):
			return misuse("%s has no login and no TLS, so anyone who reaches %s could read and send its messages; pass --allow-anonymous to accept that",
				endpoint.Protocol.Name, endpoint.Address)
		case endpoint.Protocol.Insecure || endpoint.Address.IsLoopback():
		case !access.HasUsers() && endpoint.Protocol.Name == serve.HTTP().Name:
			s.log.WarnContext(ctx, "there are no users, so the dashboard will answer only this machine; list serve.users in a --config file")
		case !access.HasUsers() && !s.allowAnonymous:
			return misuse("%s is beyond loopback and there are no users, so anyone who reaches it could read and publish; "+
				"list serve.users in a --config file, or pass --allow-anonymous", endpoint.Address)
		case access.HasUsers() && !access.HasTLS() && !s.allowPlaintext:
			return misuse("%s is beyond loopback, so passwords would cross the network unencrypted; "+
				"set serve.tls in the settings file, or pass --allow-plaintext", endpoint.Address)
		}
		if endpoint.Protocol.Name == serve.HTTP().Name && access.HasUsers() && !access.HasRoles() {
			s.log.WarnContext(ctx, "no user can open the dashboard or /metrics; give one role: operator or role: viewer in serve.users")
		}
	}
	return nil
}

func (s *server) serve(ctx context.Context, store *storage.Store, _ []string) error {
	b := &s.broker
	b.Store, b.MaxBody, b.Web.OpenMetrics = store, int(s.flags.maxBody), s.allowAnonymous
	b.Log, b.Tell = s.log, s.tell
	b.Listening = func(url string) { fmt.Fprintln(s.stdout, url) } // a closed pipe is no reason to drop the clients
	return b.Run(ctx)
}
