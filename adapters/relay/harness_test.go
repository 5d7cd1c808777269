package relay_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/memory"
)

const (
	queue = "outgoing"
	// patience only keeps a failure from hanging.
	patience = time.Minute
)

// site is a store with one queue to relay.
type site struct {
	*testing.T
	*storage.Store
}

func newSite(t *testing.T) site { return openSite(t, memory.Open, "") }

func openSite(t *testing.T, open storage.Opener, dsn string) site {
	t.Helper()
	store, err := storage.Open(t.Context(), open, dsn, storage.Options{Identity: storage.Identity{Name: "test"}, Logger: logger(t)})
	require.NoError(t, err)
	t.Cleanup(func() { store.Close() })
	return site{t, store}
}

func logger(t *testing.T) *slog.Logger { return slog.New(slog.NewTextHandler(t.Output(), nil)) }

func numbered(prefix string, n int) []storage.Message {
	messages := make([]storage.Message, n)
	for i := range messages {
		id := fmt.Sprintf("%s-%04d", prefix, i)
		messages[i] = storage.Message{ID: id, Body: []byte("body of " + id)}
	}
	return messages
}

func idsOf(messages []storage.Message) []string {
	ids := make([]string, len(messages))
	for i, m := range messages {
		ids[i] = m.ID
	}
	return ids
}

func distinct(ids []string) []string { return slices.Compact(slices.Sorted(slices.Values(ids))) }

// put stores messages in one commit, and returns their IDs.
func (s site) put(messages ...storage.Message) []string {
	s.Helper()
	var batch storage.Batch
	for _, m := range messages {
		batch.Send(queue, m)
	}
	_, err := s.Apply(s.Context(), &batch)
	require.NoError(s, err)
	return idsOf(messages)
}

func (s site) setPolicy(policy storage.Policy) {
	require.NoError(s, s.SetPolicy(s.Context(), queue, policy))
}

func (s site) pending() (entries []storage.Entry) {
	for entry, err := range s.Peek(s.Context(), queue) {
		require.NoError(s, err)
		entries = append(entries, entry)
	}
	return entries
}

// dead returns the dead letters' reasons, by ID.
func (s site) dead() map[string]string {
	reasons := map[string]string{}
	for entry, err := range s.DeadLetters(s.Context(), queue) {
		require.NoError(s, err)
		reasons[entry.ID] = entry.Reason
	}
	return reasons
}

func (s site) awaitEmpty() {
	s.Helper()
	until(s.T, "the queue is empty", func() bool {
		stats, err := s.Stats(s.Context())
		require.NoError(s, err)
		return !slices.ContainsFunc(stats, func(q storage.QueueStats) bool { return q.Ready+q.Leased+q.Delayed > 0 })
	})
}

// requireUntouched checks that messages are left, all ready and with all their attempts.
func (s site) requireUntouched() {
	s.Helper()
	entries := s.pending()
	require.NotEmpty(s, entries)
	for _, entry := range entries {
		require.Equal(s, storage.Ready, entry.State, entry.ID)
		require.Zero(s, entry.Attempts, entry.ID)
	}
	require.Empty(s, s.dead())
}

func until(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(5 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "waiting until %s", what)
	}
}

// running is a relay at work.
type running struct {
	t      *testing.T
	cancel context.CancelFunc
	ended  atomic.Bool
	err    error
}

func (s site) start(target relay.Target, options relay.Options) *running {
	if options.Logger == nil {
		options.Logger = logger(s.T)
	}
	ctx, cancel := context.WithCancel(s.Context())
	r := &running{t: s.T, cancel: cancel}
	go func() {
		r.err = relay.Run(ctx, s.Store, queue, target, options)
		r.ended.Store(true)
	}()
	s.Cleanup(func() { _ = r.wait() })
	return r
}

func (r *running) wait() error {
	r.t.Helper()
	until(r.t, "the relay has ended", r.ended.Load)
	return r.err
}

func (r *running) stop() {
	r.t.Helper()
	r.cancel()
	require.NoError(r.t, r.wait())
}

// drain runs a relay until the queue is empty.
func (s site) drain(target relay.Target, options relay.Options) {
	s.Helper()
	r := s.start(target, options)
	s.awaitEmpty()
	r.stop()
}

// spy watches a target. Its hooks may be nil.
type spy struct {
	relay.Target
	// before and after go round each send, which they get the number of, from 1.
	before, after func(n int)

	failures atomic.Int32
	mu       sync.Mutex
	sends    [][]string
}

func (s *spy) Connect(ctx context.Context) (relay.Link, error) {
	link, err := s.Target.Connect(ctx)
	if err != nil {
		s.failures.Add(1)
		return nil, err
	}
	return spiedLink{link, s}, nil
}

// windows returns the IDs of each send so far.
func (s *spy) windows() [][]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.sends)
}

func (s *spy) sent() []string { return slices.Concat(s.windows()...) }

type spiedLink struct {
	relay.Link
	spy *spy
}

func (l spiedLink) Send(ctx context.Context, messages []storage.Message) []error {
	l.spy.mu.Lock()
	l.spy.sends = append(l.spy.sends, idsOf(messages))
	n := len(l.spy.sends)
	l.spy.mu.Unlock()
	if l.spy.before != nil {
		l.spy.before(n)
	}
	outcomes := l.Link.Send(ctx, messages)
	if l.spy.after != nil {
		l.spy.after(n)
	}
	if slices.ContainsFunc(outcomes, func(err error) bool { return err != nil }) {
		l.spy.failures.Add(1)
	}
	return outcomes
}

// at makes a hook that acts on one send.
func at(send int, act func()) func(int) {
	return func(n int) {
		if n == send {
			act()
		}
	}
}
