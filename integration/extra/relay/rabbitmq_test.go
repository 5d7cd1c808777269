package relay_test

import (
	"context"
	"database/sql"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/adapters/relay/rabbitmq"
	"github.com/restante-mq/restante/database"
	"github.com/restante-mq/restante/database/sqlite"
	"github.com/restante-mq/restante/integration/faultproxy"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/relaytest"
	"github.com/restante-mq/restante/integration/testserver"
	"github.com/restante-mq/restante/integration/teststore"
	"github.com/restante-mq/restante/storage"
)

type rabbit struct{ *testserver.Broker }

func TestRabbitMQ(t *testing.T) {
	t.Parallel()
	r := rabbit{testserver.StartRabbitMQ(t, fmt.Sprintf("{max_message_size, %d}", maxBody))}
	b := broker{
		parse: rabbitmq.New, tooLarge: "larger than", stop: r.Stop,
		restart: func(t *testing.T) { require.NoError(t, r.Restart(t.Context())) },
		destination: func(t *testing.T) (string, func() []storage.Message) {
			name := r.declare(t, nil)
			return r.URL() + "?queue=" + name, func() []storage.Message { return r.read(t, name) }
		},
	}
	b.runCommonTests(t)
	t.Run("ingest", r.testIngest)
	b.run(t, "TLS", trial.throughTLSProxy)
	b.run(t, "the broker falls silent", trial.networkStalls)
	b.run(t, "only a committed outbox message arrives", outboxArrives)
	b.run(t, "a returned message is a failed attempt", r.returned)
	b.run(t, "a full queue is an outage", r.full)
	b.run(t, "a deleted queue is an outage", r.deleted)
	b.run(t, "a hang-up during the login is an outage", func(t trial) {
		proxy, url := faultproxy.StartURL(t, t.url)
		proxy.CutAfter(faultproxy.Contains("restante relay"))
		ids := t.Put(teststore.Numbered("m", 3)...)
		target := &relaytest.Spy{Target: t.parse.must(t.T, url)}
		t.Drain(target, relay.Options{})
		require.NotZero(t, target.Failures.Load())
		require.Equal(t, ids, teststore.IDs(t.read()))
	})
	b.run(t, "the destination must exist", func(t trial) {
		t.requireNoStart(t.parse.must(t.T, r.URL()+"?queue=missing"), "no queue 'missing'")
		t.requireNoStart(t.parse.must(t.T, r.URL()+"?exchange=missing"), "no exchange 'missing'")
		t.requireNoStart(t.changeURL(func(u *url.URL) { u.Path = "/missing" }), "vhost")
	})
	b.run(t, "a header that closes the channel", func(t trial) {
		t.requireRefused(storage.Message{Headers: map[string]string{"CC": "not a list"}}, "PRECONDITION_FAILED")
	})
	b.run(t, "an ID too long for AMQP", func(t trial) {
		t.requireRefused(storage.Message{ID: strings.Repeat("x", 256)}, "255 bytes")
	})
	b.run(t, "headers too many for a frame", func(t trial) {
		headers := map[string]string{}
		for i := range 16000 {
			headers[fmt.Sprintf("%04x", i)] = ""
		}
		t.requireRefused(storage.Message{Headers: headers}, "frame_max")
	})
}

func TestRabbitMQUnderAnAlarm(t *testing.T) {
	t.Parallel()
	r := rabbit{testserver.StartRabbitMQ(t, fmt.Sprintf("{disk_free_limit, %d}", int64(1)<<60))}
	target := parser(rabbitmq.New).must(t, r.URL()+"?queue="+r.declare(t, nil))

	// It is more than the sockets hold, so the write itself blocks.
	messages := []storage.Message{{ID: "large", Body: make([]byte, 32<<20)}, {ID: "behind"}}
	fixture.Until(t, "a timeout names the alarm", func() bool {
		link, err := target.Connect(t.Context())
		require.NoError(t, err)
		defer link.Close()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		outcomes := link.Send(ctx, messages)
		for _, outcome := range outcomes {
			require.ErrorIs(t, outcome, context.DeadlineExceeded)
		}
		return strings.Contains(outcomes[0].Error(), "RabbitMQ blocks publishers: low on disk")
	})
}

func (r rabbit) use(t testing.TB, use func(*amqp.Channel) error) {
	t.Helper()
	conn, err := amqp.Dial(r.URL())
	require.NoError(t, err)
	defer conn.Close()
	channel, err := conn.Channel()
	require.NoError(t, err)
	require.NoError(t, use(channel))
}

func (r rabbit) declare(t testing.TB, arguments amqp.Table) string {
	name := newName()
	r.use(t, func(channel *amqp.Channel) error {
		_, err := channel.QueueDeclare(name, true, false, false, false, arguments)
		return err
	})
	return name
}

func (r rabbit) read(t *testing.T, name string) (messages []storage.Message) {
	r.use(t, func(channel *amqp.Channel) error {
		for {
			d, found, err := channel.Get(name, true)
			if !found {
				return err
			}
			headers := map[string]string{}
			for name, value := range d.Headers {
				headers[name] = value.(string)
			}
			m := arrival(headers, d.Body)
			require.Equal(t, m.ID, d.MessageId)
			require.Equal(t, amqp.Persistent, d.DeliveryMode)
			messages = append(messages, m)
		}
	})
	return messages
}

func (r rabbit) returned(t trial) {
	name := r.declare(t.T, nil)
	r.use(t.T, func(channel *amqp.Channel) error { return channel.QueueBind(name, "bound.*", "amq.topic", false, nil) })
	t.UsePolicy(storage.Policy{MaxAttempts: 3, Backoff: time.Millisecond})
	t.Put(
		storage.Message{ID: "first", Topic: "bound.a"},
		storage.Message{ID: "stray", Topic: "unbound"},
		storage.Message{ID: "last", Topic: "bound.b"})
	target := &relaytest.Spy{Target: t.parse.must(t.T, r.URL()+"?exchange=amq.topic")}
	t.Drain(target, relay.Options{})
	require.Equal(t, []string{"first", "stray", "last", "stray", "stray"}, target.Sent())
	require.Contains(t, t.Dead()["stray"], `312 NO_ROUTE, for exchange "amq.topic" and routing key "unbound"`)

	t.Put(storage.Message{ID: "keyed", Topic: "unbound"})
	t.Drain(t.parse.must(t.T, r.URL()+"?exchange=amq.topic&routing_key=bound.c"), relay.Options{})
	require.Equal(t, []string{"first", "last", "keyed"}, teststore.IDs(r.read(t.T, name)))
}

func (r rabbit) full(t trial) {
	name := r.declare(t.T, amqp.Table{"x-max-length": 3, "x-overflow": "reject-publish"})
	ids := t.Put(teststore.Numbered("m", 5)...)
	target := &relaytest.Spy{Target: t.parse.must(t.T, r.URL()+"?queue="+name)}
	t.requireHeldBack(target)
	arrived := r.read(t.T, name)
	t.Drain(target, relay.Options{})
	require.Equal(t, ids, teststore.IDs(append(arrived, r.read(t.T, name)...)))
}

func (r rabbit) deleted(t trial) {
	name := r.declare(t.T, nil)
	t.Put(teststore.Numbered("m", 5)...)
	target := &relaytest.Spy{Target: t.parse.must(t.T, r.URL()+"?queue="+name), Before: relaytest.At(2, func() {
		r.use(t.T, func(channel *amqp.Channel) error {
			_, err := channel.QueueDelete(name, false, false, false)
			return err
		})
	})}
	running := t.Start(target, relay.Options{Window: 2})
	fixture.Until(t.T, "the relay has tried again", func() bool { return target.Failures.Load() >= 3 })
	running.Stop()
	t.RequireUntouched()
	require.Len(t, t.Pending(), 3)
}

// requireHeldBack checks that a full destination costs the waiting messages nothing.
func (t trial) requireHeldBack(target *relaytest.Spy) {
	t.Helper()
	r := t.Start(target, relay.Options{})
	fixture.Until(t.T, "the relay has tried again", func() bool { return target.Failures.Load() >= 3 })
	r.Stop()
	t.RequireUntouched()
}

func outboxArrives(t trial) {
	file := filepath.Join(t.TempDir(), "shop.db")
	s := relaytest.OpenSite(t.T, sqlite.Open, file)
	db, err := sql.Open("sqlite", "file:"+file+"?_pragma=busy_timeout(30000)&_txlock=immediate")
	require.NoError(t, err)
	defer db.Close()
	_, err = db.ExecContext(t.Context(), "CREATE TABLE orders (item TEXT)")
	require.NoError(t, err)
	r := s.Start(t.target, relay.Options{})

	order := func(item string, end func(*sql.Tx) error) {
		tx, err := db.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		_, err = tx.ExecContext(t.Context(), "INSERT INTO orders VALUES (?)", item)
		require.NoError(t, err)
		_, err = s.Outbox(database.Tx(tx)).Send(t.Context(), relaytest.Queue, storage.Message{ID: item})
		require.NoError(t, err)
		require.NoError(t, end(tx))
	}
	order("tea", (*sql.Tx).Commit)
	order("gin", (*sql.Tx).Rollback)
	order("jam", (*sql.Tx).Commit)
	s.AwaitEmpty()
	r.Stop()

	var rows string
	require.NoError(t, db.QueryRowContext(t.Context(), "SELECT group_concat(item) FROM orders").Scan(&rows))
	require.Equal(t, "tea,jam", rows)
	require.Equal(t, []string{"tea", "jam"}, teststore.IDs(t.read()))
}
