package integration

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/restante-mq/restante/integration/faultdriver"
	"github.com/restante-mq/restante/integration/faultproxy"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
)

// openProxied returns a store that talks only when it is called, and the proxy that it talks through.
func (s *site) openProxied() (*storage.Store, *faultproxy.Proxy) {
	s.Helper()
	proxy, dsn := faultproxy.StartURL(s, s.dsn)
	return s.at(dsn).openWith(faultdriver.Wrap(s.dialect.Open, silent)), proxy
}

// nth matches the nth time that a client sends, from 1.
func nth(n int) faultproxy.Match {
	return func([]byte) bool {
		n--
		return n == 0
	}
}

// cutEachRoundTrip has try make one write for each place at which its connection
// can be cut: before the server hears each request, and before the client hears
// each answer. So it needs no knowledge of how a dialect commits. Try reports
// whether the write happened, and its error.
func (s *site) cutEachRoundTrip(proxy *faultproxy.Proxy, try func(cut func(write func() error) error) (bool, error)) {
	s.Helper()
	// A pool's own ping can shift the count, so one pass may miss the commit.
	for unknown := map[bool]bool{}; len(unknown) < 2; {
		for _, arm := range []func(faultproxy.Match) <-chan struct{}{proxy.CutBefore, proxy.CutAfter} {
			for n, sprung := 1, true; sprung; n++ {
				happened, err := try(func(write func() error) error {
					trap := arm(nth(n))
					err := write()
					proxy.Disarm()
					select {
					case <-trap:
					default:
						sprung = false
					}
					return err
				})
				if errors.Is(err, storage.ErrOutcomeUnknown) {
					unknown[happened] = true
					continue
				}
				s.must.Equal(err == nil, happened, "round trip %d: %v", n, err)
				s.must.True(err == nil || errors.Is(err, storage.ErrUnavailable), "round trip %d: %v", n, err)
			}
		}
	}
}

func TestAnAckCutAtAnyPointTellsTheTruthAndCanBeRepeated(t *testing.T) {
	on(t, servers, func(s *site) {
		store, proxy := s.openProxied()
		s.cutEachRoundTrip(proxy, func(cut func(func() error) error) (bool, error) {
			s.requireDelivery(store) // prepares the statements on a new connection
			s.send(store, queue, "job")
			d := s.take(store, queue)
			err := cut(func() error { return d.Ack(s.ctx) })
			again := d.Ack(s.ctx)
			if again != nil {
				s.must.ErrorIs(again, storage.ErrLeaseLost)
			}
			s.requireNothingStored()
			return again != nil, err
		})
	})
}

func TestASendCutAtAnyPointTellsTheTruthAndIsStoredOnce(t *testing.T) {
	on(t, servers, func(s *site) {
		store, proxy := s.openProxied()
		for _, id := range []string{"", "given"} {
			s.cutEachRoundTrip(proxy, func(cut func(func() error) error) (bool, error) {
				s.requireDelivery(store)
				var first storage.Receipt
				err := cut(func() (err error) {
					first, err = store.Send(s.ctx, queue, named(id, "once"))
					return err
				})
				if failure, ok := errors.AsType[*storage.WriteError](err); ok {
					first.ID = failure.IDs[0]
				}
				s.must.False(first.Duplicate, "the store has sent it twice")
				second, again := store.Send(s.ctx, queue, named(first.ID, "once"))
				s.must.NoError(again)
				s.must.Equal([]string{"once"}, s.drain(store, queue))
				return second.Duplicate, err
			})
		}
	})
}

// The stall stands for a pause, and lasts until the standby has taken over.
func TestAHolderStalledAtAnyPointOfAWriteIsSucceeded(t *testing.T) {
	on(t, servers, func(s *site) {
		successor := s.open()
		proxy, dsn := faultproxy.StartURL(s, s.dsn)
		former, err := s.dialect.Open(s.ctx, driver.Config{DSN: dsn, Partition: successor.Partition(), Logger: s.options.Logger})
		s.must.NoError(err)
		defer former.Close()
		hold := func(fence driver.Fence) (driver.LockState, bool, error) {
			return former.Lock(s.ctx, driver.LockRequest{Owner: "former", Token: fence, Lease: 250 * time.Millisecond})
		}
		// Each may fail or not: only the successor matters.
		for _, write := range []func(driver.Fence){
			func(fence driver.Fence) { _, _, _ = hold(fence) },
			func(fence driver.Fence) {
				_ = former.Subscribe(s.ctx, queue, fmt.Sprint("news.", fence), "", fence)
			},
			func(fence driver.Fence) {
				record := driver.RecordWrite{Collection: "notes", Content: driver.Content{ID: "note", Envelope: []byte{}, Body: []byte{}}}
				_, _ = former.Apply(s.ctx, driver.Commit{Fence: fence, Batches: []driver.Batch{{Records: []driver.RecordWrite{record}}}})
			},
		} {
			for n, stalled := 1, true; stalled; n++ {
				state, granted, err := hold(0)
				s.must.NoError(err)
				s.must.True(granted)
				trap, written := proxy.StallAfter(nth(n)), make(chan struct{})
				go func() {
					defer close(written)
					write(state.Token)
				}()
				select {
				case <-trap:
				case <-written:
					stalled = false
				}
				lock, err := successor.Lock(s.ctx, storage.LockOptions{Lease: time.Hour})
				s.must.NoError(err, "round trip %d", n)
				s.must.Greater(lock.Token(), int64(state.Token))
				proxy.Disarm()
				proxy.Resume()
				receiveFrom(s, written)
				s.must.NoError(lock.Release(s.ctx))
			}
		}
	})
}

func TestAMessageWhoseAckFailedReturnsWhileItsConsumerLives(t *testing.T) {
	on(t, servers, func(s *site) {
		store, proxy := s.openProxied()
		s.send(store, queue, "job")
		consumer, err := store.Consumer(queue, storage.Lease(time.Second), storage.Limit(1))
		s.must.NoError(err)
		d, err := consumer.Next(s.ctx)
		s.must.NoError(err)

		proxy.Refuse()
		proxy.CutAll()
		s.must.ErrorIs(d.Ack(s.ctx), storage.ErrUnavailable)
		proxy.Accept()

		again := s.take(s.open(), queue)
		s.must.Equal(d.ID, again.ID)
		s.must.Equal(2, again.Attempt)
	})
}
