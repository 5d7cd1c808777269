// Package relaytest runs relays and ingests for the tests in adapters/relay and integration/extra/relay.
package relaytest

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/teststore"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/memory"
)

// Queue is the one that is relayed.
const Queue = "outgoing"

// Site is a store with one queue to relay.
type Site struct {
	*testing.T
	*storage.Store
}

// NewSite opens a store in memory.
func NewSite(t *testing.T) Site { return OpenSite(t, memory.Open, "") }

// OpenSite opens a store that is closed when the test ends.
func OpenSite(t *testing.T, open storage.Opener, dsn string) Site {
	t.Helper()
	options := teststore.Options()
	options.Logger = fixture.Logger(t)
	return Site{t, teststore.OpenWith(t, open, dsn, options)}
}

// Put stores messages in one commit, and returns their IDs.
func (s Site) Put(messages ...storage.Message) []string {
	s.Helper()
	var batch storage.Batch
	for _, m := range messages {
		batch.Send(Queue, m)
	}
	_, err := s.Apply(s.Context(), &batch)
	require.NoError(s, err)
	return teststore.IDs(messages)
}

// UsePolicy sets the queue's policy.
func (s Site) UsePolicy(policy storage.Policy) {
	require.NoError(s, s.SetPolicy(s.Context(), Queue, policy))
}

// Pending returns the messages that are not dead.
func (s Site) Pending() []storage.Entry { return fixture.Collect(s.T, s.Peek(s.Context(), Queue)) }

// Dead returns the dead letters' reasons, by ID.
func (s Site) Dead() map[string]string {
	reasons := map[string]string{}
	for entry, err := range s.DeadLetters(s.Context(), Queue) {
		require.NoError(s, err)
		reasons[entry.ID] = entry.Reason
	}
	return reasons
}

// AwaitEmpty waits until only dead letters are left.
func (s Site) AwaitEmpty() {
	s.Helper()
	fixture.Until(s.T, "the queue is empty", func() bool {
		stats, err := s.Stats(s.Context())
		require.NoError(s, err)
		return !slices.ContainsFunc(stats, func(q storage.QueueStats) bool { return q.Ready+q.Leased+q.Delayed > 0 })
	})
}

// RequireUntouched checks that messages are left, all ready and with all their attempts.
func (s Site) RequireUntouched() {
	s.Helper()
	entries := s.Pending()
	require.NotEmpty(s, entries)
	for _, entry := range entries {
		require.Equal(s, storage.Ready, entry.State, entry.ID)
		require.Zero(s, entry.Attempts, entry.ID)
	}
	require.Empty(s, s.Dead())
}

// Running is a relay at work.
type Running struct {
	t      *testing.T
	Cancel context.CancelFunc
	ended  atomic.Bool
	err    error
}

// Start runs a relay, at most until the test ends.
func (s Site) Start(target relay.Target, options relay.Options) *Running {
	if options.Logger == nil {
		options.Logger = fixture.Logger(s.T)
	}
	return s.run(func(ctx context.Context) error { return relay.Run(ctx, s.Store, Queue, target, options) })
}

func (s Site) run(work func(context.Context) error) *Running {
	ctx, cancel := context.WithCancel(s.Context())
	r := &Running{t: s.T, Cancel: cancel}
	go func() {
		r.err = work(ctx)
		r.ended.Store(true)
	}()
	s.Cleanup(func() { _ = r.Wait() })
	return r
}

// Wait returns the result of the relay once it has ended.
func (r *Running) Wait() error {
	r.t.Helper()
	fixture.Until(r.t, "the relay has ended", r.ended.Load)
	return r.err
}

// Stop cancels the relay, which must end without an error.
func (r *Running) Stop() {
	r.t.Helper()
	r.Cancel()
	require.NoError(r.t, r.Wait())
}

// Drain runs a relay until the queue is empty.
func (s Site) Drain(target relay.Target, options relay.Options) {
	s.Helper()
	r := s.Start(target, options)
	s.AwaitEmpty()
	r.Stop()
}

// Spy watches a target. Its hooks may be nil.
type Spy struct {
	relay.Target
	// Before and After are called around each send with its number, counted from 1.
	Before, After func(n int)
	// Failures counts failed connections and sends.
	Failures atomic.Int32

	mu    sync.Mutex
	sends [][]string
}

func (s *Spy) Connect(ctx context.Context) (relay.Link, error) {
	link, err := s.Target.Connect(ctx)
	if err != nil {
		s.Failures.Add(1)
		return nil, err
	}
	return spiedLink{link, s}, nil
}

// Windows returns the IDs of each send so far.
func (s *Spy) Windows() [][]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.sends)
}

// Sent returns all IDs sent so far.
func (s *Spy) Sent() []string { return slices.Concat(s.Windows()...) }

type spiedLink struct {
	relay.Link
	spy *Spy
}

func (l spiedLink) Send(ctx context.Context, messages []storage.Message) []error {
	l.spy.mu.Lock()
	l.spy.sends = append(l.spy.sends, teststore.IDs(messages))
	n := len(l.spy.sends)
	l.spy.mu.Unlock()
	if l.spy.Before != nil {
		l.spy.Before(n)
	}
	outcomes := l.Link.Send(ctx, messages)
	if l.spy.After != nil {
		l.spy.After(n)
	}
	if slices.ContainsFunc(outcomes, func(err error) bool { return err != nil }) {
		l.spy.Failures.Add(1)
	}
	return outcomes
}

// At makes a hook that acts on one send.
func At(send int, act func()) func(int) {
	return func(n int) {
		if n == send {
			act()
		}
	}
}
