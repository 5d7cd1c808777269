package storage_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
)

// work returns once the work is blocked. stop ends its context, and returns its result.
func (r *rig) work(options storage.WorkOptions, handler storage.Handler) (stop func() error) {
	ctx, cancel := context.WithCancel(r.ctx)
	done := begin(func() error { return r.Work(ctx, queue, handler, options) })
	return func() error {
		cancel()
		return <-done
	}
}

// drain works until there is nothing to take.
func (r *rig) drain(options storage.WorkOptions, handler storage.Handler) {
	r.t.Helper()
	options.Receive = append(options.Receive, storage.Wait(0))
	require.NoError(r.t, r.Work(r.ctx, queue, handler, options))
}

func (r *rig) find(id string) storage.Entry {
	r.t.Helper()
	entry, err := r.Find(r.ctx, queue, id)
	require.NoError(r.t, err)
	return entry
}

func (r *rig) requireGone(id string) {
	r.t.Helper()
	require.ErrorIs(r.t, fixture.ErrorOf(r.Find(r.ctx, queue, id)), storage.ErrNotFound)
}

// untilStopped returns a handler that fails when its context ends, and the causes of that.
func untilStopped() (storage.Handler, <-chan error) {
	causes := make(chan error, 10)
	return func(ctx context.Context, _ *storage.Delivery) error {
		<-ctx.Done()
		causes <- context.Cause(ctx)
		return ctx.Err()
	}, causes
}

func succeed(context.Context, *storage.Delivery) error { return nil }

func TestWorkSettlesByWhatTheHandlerDid(t *testing.T) {
	failed := errors.New("out of tea")
	for name, c := range map[string]struct {
		handle   storage.Handler
		state    storage.State
		attempts int
		reasons  []string
	}{
		"an error": {func(context.Context, *storage.Delivery) error { return failed }, storage.Delayed, 1, []string{"out of tea"}},
		"a long panic": {
			func(context.Context, *storage.Delivery) error { panic(strings.Repeat("spilt ", 2000)) },
			storage.Delayed, 1, []string{"panic: spilt", "work_test.go"},
		},
		"a nil pointer as its error": {
			func(context.Context, *storage.Delivery) error { return (*storage.LimitError)(nil) }, storage.Delayed, 1, []string{"<nil>"},
		},
		"an end to its goroutine": {
			func(context.Context, *storage.Delivery) error { runtime.Goexit(); return nil }, storage.Delayed, 1, []string{"goroutine"},
		},
		"a rejection": {func(ctx context.Context, d *storage.Delivery) error { return d.Reject(ctx, "never") }, storage.Dead, 1, []string{"never"}},
		"a snooze":    {func(ctx context.Context, d *storage.Delivery) error { return d.Snooze(ctx, time.Hour) }, storage.Delayed, 0, nil},
		"a snooze, then an error": {
			func(ctx context.Context, d *storage.Delivery) error {
				return errors.Join(d.Snooze(ctx, time.Hour), failed)
			}, storage.Delayed, 0, nil,
		},
		"a body that is not JSON": {
			storage.JSON(func(context.Context, *storage.Delivery, int) error { return nil }), storage.Dead, 1, []string{"not JSON for the type int: unexpected end"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, r *rig) {
				r.send("a", "b")
				r.drain(storage.WorkOptions{}, func(ctx context.Context, d *storage.Delivery) error {
					if d.ID == "b" {
						return nil
					}
					return c.handle(ctx, d)
				})
				r.requireGone("b")
				entry := r.find("a")
				require.Equal(t, c.state, entry.State)
				require.Equal(t, c.attempts, entry.Attempts)
				for _, reason := range c.reasons {
					require.Contains(t, entry.Reason, reason)
				}
				require.NotContains(t, r.log.String(), "cannot settle")
			})
		})
	}
}

func TestWorkDoesNotAcknowledgeWhatAHandlerFailedToSettle(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.send("a")
		r.drain(storage.WorkOptions{}, func(ctx context.Context, d *storage.Delivery) error {
			var b storage.Batch
			b.Ack(d)
			b.Send("", storage.Message{})
			assert.ErrorIs(t, fixture.ErrorOf(r.Apply(ctx, &b)), storage.ErrInvalid)
			return nil
		})
		require.Equal(t, "a", r.take(storage.Wait(time.Minute)).ID)
	})
}

func TestJSONDecodesABodyAsItWasSaved(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		require.NoError(t, fixture.ErrorOf(r.Send(r.ctx, queue, storage.Message{Body: []byte("\uFEFF{\"cups\": 2}\r\n")})))
		cups := 0
		r.drain(storage.WorkOptions{}, storage.JSON(func(_ context.Context, _ *storage.Delivery, order struct{ Cups int }) error {
			cups = order.Cups
			return nil
		}))
		require.Equal(t, 2, cups)
	})
}

func TestAHandlerIsStoppedAtItsTimeout(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.send("a")
		handler, causes := untilStopped()
		started := time.Now()
		r.drain(storage.WorkOptions{}, handler)
		require.Equal(t, 5*time.Minute, time.Since(started))
		require.ErrorIs(t, <-causes, context.DeadlineExceeded)
		require.Contains(t, r.find("a").Reason, "timeout of 5m0s")
	})
}

func TestAHungHandlerLosesItsMessage(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.send("a")
		hung := make(chan struct{})
		started := time.Now()
		stop := r.work(storage.WorkOptions{Timeout: time.Hour}, func(context.Context, *storage.Delivery) error { <-hung; return nil })
		require.Equal(t, 2, r.another().take(storage.Wait(2*time.Hour)).Attempt)
		require.InDelta(t, time.Hour+storage.DefaultLease/2, time.Since(started), float64(storage.DefaultLease/2+time.Second))

		require.ErrorContains(t, stop(), "had not finished")
		close(hung)
		synctest.Wait()
		require.Equal(t, storage.Leased, r.find("a").State)
	})
}

func TestAHandlerIsStoppedWhenItsLeaseIsLost(t *testing.T) {
	for name, lose := range map[string]func(*rig){
		"to a purge":   func(r *rig) { require.NoError(r.t, fixture.ErrorOf(r.another().Purge(r.ctx, queue))) },
		"in an outage": func(r *rig) { r.failWith(driver.ErrUnavailable) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, r *rig) {
				r.send("a")
				handler, causes := untilStopped()
				stop := r.work(storage.WorkOptions{Timeout: storage.Unlimited}, handler)
				time.Sleep(10 * time.Minute)
				require.Empty(t, causes)

				lose(r)
				time.Sleep(storage.DefaultLease)
				synctest.Wait()
				require.Len(t, causes, 1)
				require.ErrorIs(t, <-causes, storage.ErrLeaseLost)
				r.heal()
				require.NoError(t, stop())
			})
		})
	}
}

func TestWorkFinishesWhatRunsAndGivesBackTheRest(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.send("quick", "slow", "prefetched")
		stop := r.work(storage.WorkOptions{}, func(ctx context.Context, d *storage.Delivery) error {
			assert.NotEqual(t, "prefetched", d.ID)
			if d.ID == "slow" {
				time.Sleep(10 * time.Second)
			}
			return ctx.Err()
		})
		require.Equal(t, storage.Leased, r.find("prefetched").State)
		stopped := begin(stop)
		require.Equal(t, storage.Ready, r.find("prefetched").State)
		require.Zero(t, r.find("prefetched").Attempts)

		require.NoError(t, <-stopped)
		r.requireGone("slow")
	})
}

func TestAHandlerThatOutlastsTheGraceSpendsNoAttempt(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.send("a")
		handler, causes := untilStopped()
		started := time.Now()
		require.NoError(t, r.work(storage.WorkOptions{Grace: time.Minute}, handler)())
		require.Equal(t, time.Minute, time.Since(started))
		require.ErrorIs(t, <-causes, storage.ErrClosed)
		require.Equal(t, 1, r.take().Attempt)
		require.Contains(t, r.log.String(), "its grace of 1m0s has passed")
	})
}

func TestClosingTheStoreEndsItsWork(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.send("a")
		handler, causes := untilStopped()
		done := begin(func() error { return r.Work(r.ctx, queue, handler, storage.WorkOptions{}) })
		require.NoError(t, r.Close())
		require.ErrorIs(t, <-done, storage.ErrClosed)
		require.ErrorIs(t, <-causes, storage.ErrClosed)
		require.Equal(t, 1, r.another().take().Attempt)
	})
}

func TestANilPointerAsTheErrorAfterATimeoutIsAFailedAttempt(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.send("a")
		r.drain(storage.WorkOptions{}, func(ctx context.Context, _ *storage.Delivery) error {
			<-ctx.Done()
			return (*storage.WriteError)(nil)
		})
		require.Contains(t, r.find("a").Reason, "timeout of 5m0s")
	})
}

func TestWorkThatDrainsKeepsItsConcurrency(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.send("first")
		started := time.Now()
		r.drain(storage.WorkOptions{Concurrency: 4}, func(ctx context.Context, d *storage.Delivery) error {
			time.Sleep(time.Minute)
			if d.ID != "first" {
				return nil
			}
			return fixture.ErrorOf(r.SendMany(ctx, queue, make([]storage.Message, 8)))
		})
		require.Equal(t, 3*time.Minute, time.Since(started))
	})
}

// everyMinute is a limiter without bursts.
type everyMinute struct{ next time.Time }

func (l *everyMinute) Wait(ctx context.Context) error {
	select {
	case <-time.After(time.Until(l.next)):
	case <-ctx.Done():
	}
	l.next = time.Now().Add(time.Minute)
	return ctx.Err()
}

func TestALimiterSpacesHandlersAndSpendsNoTimeOfTheirs(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		handled := make(chan time.Time, 10)
		stop := r.work(storage.WorkOptions{Concurrency: 8, Timeout: time.Second, Limiter: &everyMinute{}}, func(ctx context.Context, _ *storage.Delivery) error {
			handled <- time.Now()
			return ctx.Err()
		})
		time.Sleep(time.Hour)
		messages := []storage.Message{{ID: "a"}, {ID: "b"}, {ID: "expires", TTL: 90 * time.Second}, {ID: "c"}}
		require.NoError(t, fixture.ErrorOf(r.SendMany(r.ctx, queue, messages)))
		time.Sleep(150 * time.Second)
		require.NoError(t, stop())

		require.Len(t, handled, 2)
		first := <-handled
		require.Equal(t, time.Minute, (<-handled).Sub(first))
		r.requireGone("b")
		require.Equal(t, 1, r.take().Attempt)
	})
}

func TestMiddlewareWrapsInOrder(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		var calls []string
		named := func(name string) storage.Middleware {
			return func(next storage.Handler) storage.Handler {
				return func(ctx context.Context, d *storage.Delivery) error {
					calls = append(calls, name)
					return next(ctx, d)
				}
			}
		}
		r.send("a")
		r.drain(storage.WorkOptions{Middleware: []storage.Middleware{named("outer"), named("inner")}}, succeed)
		require.Equal(t, []string{"outer", "inner"}, calls)
	})
}

func TestWorkRefusesBadArguments(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		for _, options := range []storage.WorkOptions{
			{Concurrency: -1}, {Concurrency: 10_001}, {Timeout: -time.Second}, {Grace: -time.Second},
			{Middleware: []storage.Middleware{func(storage.Handler) storage.Handler { return nil }}},
			{Middleware: []storage.Middleware{nil}}, {Receive: []storage.ReceiveOption{storage.Max(0)}},
		} {
			require.ErrorIs(t, r.Work(r.ctx, queue, succeed, options), storage.ErrInvalid)
		}
		require.ErrorIs(t, r.Work(r.ctx, queue, nil, storage.WorkOptions{}), storage.ErrInvalid)
	})
}

func TestWorkThatDrainsTakesWhatComesBesideASlowHandler(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.send("slow")
		r.drain(storage.WorkOptions{Concurrency: 2}, func(_ context.Context, d *storage.Delivery) error {
			if d.ID == "slow" {
				time.Sleep(time.Second)
				r.another().send("late")
				time.Sleep(time.Second)
				r.requireGone("late")
			}
			return nil
		})
		r.requireGone("slow")
	})
}

func TestWorkWaitsOnceHoweverManyWorkersItHas(t *testing.T) {
	for _, limiter := range []storage.Limiter{nil, &everyMinute{}} {
		simulate(t, func(t *testing.T, r *rig) {
			r.send("a")
			started := time.Now()
			options := storage.WorkOptions{Concurrency: 8, Limiter: limiter, Receive: []storage.ReceiveOption{storage.Wait(time.Minute)}}
			require.NoError(t, r.Work(r.ctx, queue, func(context.Context, *storage.Delivery) error { time.Sleep(time.Second); return nil }, options))
			require.Equal(t, time.Second+time.Minute, time.Since(started))
		})
	}
}

func TestWorkStopsAtItsLimit(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.send("a", "b", "c", "d", "e")
		options := storage.WorkOptions{Concurrency: 8, Receive: []storage.ReceiveOption{storage.Limit(3)}}
		require.NoError(t, r.Work(r.ctx, queue, func(context.Context, *storage.Delivery) error { time.Sleep(time.Minute); return nil }, options))
		require.Equal(t, []string{"d", "e"}, r.inState(storage.Ready))
		r.requireGone("c")
	})
}

func TestWorkDrainsAKeyAndAStrictQueueInOrder(t *testing.T) {
	for key, policy := range map[string]storage.Policy{"k": {}, "": {Strict: true}} {
		simulate(t, func(t *testing.T, r *rig) {
			require.NoError(t, r.SetPolicy(r.ctx, queue, policy))
			r.sendKeyed(key, "a", "b", "c")
			var order string
			r.drain(storage.WorkOptions{Concurrency: 4}, func(_ context.Context, d *storage.Delivery) error {
				order += d.ID
				time.Sleep(time.Second)
				order += d.ID
				return nil
			})
			require.Equal(t, "aabbcc", order)
		})
	}
}

func TestWorkDoesNotAcknowledgeAfterASnoozeThatWasRefused(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.send("a")
		r.drain(storage.WorkOptions{}, func(ctx context.Context, d *storage.Delivery) error {
			assert.ErrorIs(t, d.Snooze(ctx, -time.Second), storage.ErrInvalid)
			return nil
		})
		require.Equal(t, "a", r.take(storage.Wait(time.Minute)).ID)
	})
}

func TestOnlyAHandlerThatIgnoresItsTimeoutIsLoggedTwice(t *testing.T) {
	for overrun, warnings := range map[time.Duration]int{0: 1, 15 * time.Second: 2} {
		simulate(t, func(t *testing.T, r *rig) {
			require.NoError(t, r.SetPolicy(r.ctx, queue, storage.Policy{MaxAttempts: 1}))
			r.send("a")
			stop := r.work(storage.WorkOptions{Timeout: time.Second}, func(ctx context.Context, _ *storage.Delivery) error {
				<-ctx.Done()
				time.Sleep(overrun)
				return ctx.Err()
			})
			time.Sleep(time.Minute)
			require.NoError(t, stop())
			require.Equal(t, warnings, strings.Count(r.log.String(), "a handler"))
		})
	}
}

func TestAnUnlimitedHandlerHasNoDeadline(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.send("a")
		limited := true
		r.drain(storage.WorkOptions{Timeout: storage.Unlimited}, func(ctx context.Context, _ *storage.Delivery) error {
			_, limited = ctx.Deadline()
			return nil
		})
		require.False(t, limited)
	})
}

func TestADatabaseThatHangsIsNotBlamedOnHandlers(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.send("quick", "slow", "prefetched")
		finish := make(chan struct{})
		stop := r.work(storage.WorkOptions{}, func(ctx context.Context, d *storage.Delivery) error {
			err := d.Ack(ctx)
			if d.ID == "slow" {
				<-finish
			}
			return err
		})
		require.Equal(t, storage.Leased, r.find("prefetched").State)
		defer r.stall()()
		started := time.Now()
		stopped := begin(stop)
		close(finish)
		require.NoError(t, <-stopped)
		require.LessOrEqual(t, time.Since(started), 10*time.Second)
	})
}
