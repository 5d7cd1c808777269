package delivery

import (
	"cmp"
	"context"
	"sync"
	"time"
)

// mutex is the package's one main lock. A [Budget] owns it, and its brokers share it.
//
// It guards all that changes in the budget and its intakes, and in the brokers, sessions,
// pipelines, transactions, consumers, queues and received messages. So a message moves
// between any two of them in one step, and a retroactive subscriber can replay a topic's
// past and join it with no gap.
//
// Invariants:
//   - A method whose name ends in Locked needs the mutex, and no other may be called with
//     it. Exempt are functions that touch nothing it guards, and the plain data types, such
//     as [intakePool], whose comment says that it guards them: all their methods need it.
//   - Nothing waits while holding it: not for a store, a file, a channel or a callback of
//     the application's. Logging and the store's calls that never block are allowed.
//   - A Locked method keeps it throughout, unless its comment says that it unlocks. After
//     such a call, whatever the caller had read may have changed.
//
// [Session.listenerMu] and an adapter's own locks are taken before it, never under it.
// [policyCache.mu] and [payloadFile.mu] are never held together with it.
//
// These goroutines exist, and closing their owner waits for all but the last kind:
//   - for a broker: cleanup, discovery of queues, removal of leftovers, the scheduler, the feed and, while they are needed,
//     a check of the routes, the poll for dead letters, the renewal of its record, and a [copier] for each temporary topic;
//   - for a budget with a store limit, and for a broker with a temporary store: the measurement of that store;
//   - for a session: its pipeline's worker, while there are requests;
//   - for each of a broker's queues: at most one fetch, one spill worker and one read of a listing, and short ones that return messages to the store;
//   - idle workers of pipelines, timers (back-off, acknowledgement timeout, lazy acknowledgement, isolation) and calls of [Peer.CutOff].
type mutex struct{ sync.Mutex }

// with holds the mutex for the length of a call.
func (m *mutex) with(call func()) {
	m.Lock()
	defer m.Unlock()
	call()
}

// without unlocks the mutex for the length of a call.
func (m *mutex) without(call func()) {
	m.Unlock()
	defer m.Lock()
	call()
}

// await returns when ctx ends or either channel is ready. A nil channel never is.
func await(ctx context.Context, done <-chan struct{}, timeout <-chan time.Time) {
	select {
	case <-ctx.Done():
	case <-done:
	case <-timeout:
	}
}

// concurrently makes all the calls at once, so that their writes share commits, and returns the first error.
func concurrently[T any](values []T, call func(T) error) error {
	if len(values) == 1 {
		return call(values[0])
	}
	errs := make([]error, len(values))
	var calls sync.WaitGroup
	for i, value := range values {
		calls.Go(func() { errs[i] = call(value) })
	}
	calls.Wait()
	return cmp.Or(errs...)
}
