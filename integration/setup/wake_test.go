package setup

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/testserver"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
)

// watch counts what a store asks of its driver.
type watch struct {
	driver.Driver
	started, commits, polls, heard atomic.Int64
	// deaf says that the driver has declined to listen.
	deaf atomic.Bool
	// blind makes polls find nothing until a notification has been heard.
	blind atomic.Bool
}

func (w *watch) Apply(ctx context.Context, commit driver.Commit) (driver.CommitResult, error) {
	w.started.Add(1)
	defer w.commits.Add(1)
	return w.Driver.Apply(ctx, commit)
}

func (w *watch) Heads(ctx context.Context, queues []string) ([]driver.Head, error) {
	defer w.polls.Add(1)
	if w.blind.Load() {
		return nil, nil
	}
	return w.Driver.Heads(ctx, queues)
}

func (w *watch) Listen(ctx context.Context, heard func()) error {
	err := w.Driver.Listen(ctx, func() {
		w.heard.Add(1)
		w.blind.Store(false)
		heard()
	})
	w.deaf.Store(errors.Is(err, errors.ErrUnsupported))
	return err
}

func (s *site) openWatched(open storage.Opener) (*storage.Store, *watch) {
	s.Helper()
	w := &watch{}
	return s.openWith(func(ctx context.Context, config driver.Config) (driver.Driver, error) {
		d, err := open(ctx, config)
		if err != nil {
			return nil, err
		}
		w.Driver = d
		return w, nil
	}), w
}

// expectWoken runs send once a receiver has found the queue empty.
func (s *site) expectWoken(store *storage.Store, w *watch, send func()) {
	s.Helper()
	commits := w.commits.Load()
	var got []*storage.Delivery
	var receiving errgroup.Group
	receiving.Go(func() (err error) {
		got, err = store.Receive(s.ctx, queue, storage.Wait(time.Hour), storage.Lease(time.Hour))
		return err
	})
	fixture.Until(s.T, "the receiver has looked", func() bool { return w.commits.Load() > commits })
	send()
	s.must.NoError(receiving.Wait())
	s.must.Len(got, 1)
}

const listeners = " FROM pg_stat_activity WHERE datname = current_database() AND state = 'idle' AND query LIKE 'LISTEN%'"

// awaitListener returns the process ID of the one that listens, which is not former.
func (s *site) awaitListener(former int) (id int) {
	fixture.Until(s.T, "the store listens", func() bool {
		id = s.number("SELECT COALESCE(MAX(pid), 0)" + listeners)
		return id != 0 && id != former
	})
	return id
}

func TestOnPostgresANotificationWakesAnotherStore(t *testing.T) {
	test := func(s *site, open storage.Opener) {
		s.options.PollInterval = time.Hour
		store, w := s.openWatched(open)
		listener := 0
		sendAndClose := func() {
			listener = s.awaitListener(listener)
			producer := s.openWith(open)
			s.send(producer, "wake up")
			s.must.NoError(producer.Close())
		}
		// Polls start briskly whatever the interval, and would find the message too.
		w.blind.Store(true)
		s.expectWoken(store, w, sendAndClose)

		s.exec("SELECT pg_terminate_backend(" + strconv.Itoa(listener) + ")")
		w.blind.Store(true)
		s.expectWoken(store, w, sendAndClose)
	}
	t.Parallel()
	t.Run("its own pool", func(t *testing.T) {
		on(t, []engine{onPostgres}, func(s *site) { test(s, s.dialect.Open) })
	})
	t.Run("a user's pool", func(t *testing.T) {
		on(t, []engine{onPostgres}, func(s *site) { test(s, s.dialect.Use(s.pool())) })
	})
}

func TestAStoreHearsNeitherItselfNorAnotherPartition(t *testing.T) {
	on(t, []engine{onPostgres}, func(s *site) {
		otherIdentity, otherSchema := s.at(s.dsn), s.at(s.dsn)
		otherIdentity.options.Identity.Name = "other"
		otherSchema.chooseSchema()
		var notifiers []*watch
		for _, at := range []*site{s, otherIdentity, otherSchema, s} {
			_, w := at.openWatched(s.dialect.Open)
			notifiers = append(notifiers, w)
		}
		own := notifiers[0]
		ended := make(chan error, 1)
		go func() { ended <- own.Listen(s.ctx, func() {}) }()
		listener := s.awaitListener(0)
		for _, notifier := range notifiers {
			s.must.NoError(notifier.Notify(s.ctx))
		}
		// Notifications come in order, and all that were sent are read before the hang-up.
		fixture.Until(s.T, "the last is heard", func() bool { return own.heard.Load() > 0 })
		s.exec("SELECT pg_terminate_backend(" + strconv.Itoa(listener) + ")")
		s.must.Error(receiveFrom(s, ended))
		s.must.EqualValues(1, own.heard.Load())
	})
}

func (s *site) expectWokenByPolling(open storage.Opener) {
	store, w := s.openWatched(open)
	s.expectWoken(store, w, func() {
		fixture.Until(s.T, "the store knows that it cannot listen", w.deaf.Load)
		s.send(s.openWith(open), "wake up")
	})
	s.must.Zero(w.heard.Load())
}

func TestElsewhereAPollWakesAnotherStore(t *testing.T) {
	on(t, []engine{onMySQL, onMariaDB, onMSSQL, onSQLite}, func(s *site) { s.expectWokenByPolling(s.dialect.Open) })
}

func TestBehindPgBouncerAPollWakesAnotherStore(t *testing.T) {
	on(t, []engine{onPostgres}, func(s *site) {
		bounced := s.at(testserver.PgBouncer(s, s.dsn))
		bounced.expectWokenByPolling(s.dialect.Open)
		bounced.expectWokenByPolling(s.dialect.Use(bounced.with("default_query_exec_mode", "exec").pool()))
		s.must.Zero(s.number("SELECT COUNT(*)" + listeners))
	})
}

// idleRequests lets a consumer empty each of some queues, and counts the requests
// during a run of polls in which they all wait. It fails if waiting takes commits.
func (s *site) idleRequests(queues, polls int) int {
	wire, through := &tap{}, s
	if s.engine != onSQLite {
		wire, through = s.tapped()
	}
	store, w := through.openWatched(s.dialect.Open)
	names := make([]string, queues)
	for i := range names {
		names[i] = "queue " + strconv.Itoa(i)
	}
	_, err := store.SendTo(s.ctx, names, storage.Message{})
	s.must.NoError(err)
	var consuming errgroup.Group
	var acknowledged atomic.Int64
	for _, name := range names {
		consuming.Go(func() error {
			for d, err := range store.Consume(s.ctx, name, storage.Lease(time.Hour)) {
				if err == nil {
					err = d.Ack(s.ctx)
				}
				if err != nil {
					return err
				}
				acknowledged.Add(1)
			}
			return nil
		})
	}
	fixture.Until(s.T, "the queues are empty", func() bool { return acknowledged.Load() == int64(queues) })

	var each int
	fixture.Until(s.T, "the polls go on alone", func() bool {
		commits, first, requests := w.commits.Load(), w.polls.Load(), wire.requests()
		fixture.Until(s.T, "the store has polled", func() bool { return w.polls.Load() >= first+int64(polls) })
		each = (wire.requests() - requests) * polls / int(w.polls.Load()-first)
		return w.started.Load() == commits
	})
	s.must.NoError(store.Close())
	if err := consuming.Wait(); err != nil {
		s.must.ErrorIs(err, storage.ErrClosed)
	}
	return each
}

func TestIdleQueuesCostNoQueries(t *testing.T) {
	on(t, everywhere, func(s *site) {
		const polls = 30
		s.options.PollInterval = 5 * time.Millisecond
		one, many := s.idleRequests(1, polls), s.idleRequests(200, polls)
		s.Logf("requests in %d polls: %d for one queue, %d for 200", polls, one, many)
		s.must.Less(many, one+polls, "one more request in each poll")
	})
}
