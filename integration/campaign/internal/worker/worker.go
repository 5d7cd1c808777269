// Package worker is the workload of a campaign: a process that uses a store as
// a program would, and logs all that it is told.
package worker

import (
	"context"
	"errors"
	"hash/crc32"
	"io"
	"log/slog"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/restante-mq/restante/integration/campaign/internal/history"
	"github.com/restante-mq/restante/storage"
)

const (
	// Lease is that of deliveries and of the lock, and CommitTimeout the store's.
	// They are short, so that a brief fault outlasts them.
	Lease         = 800 * time.Millisecond
	CommitTimeout = 1500 * time.Millisecond

	retryPause = 20 * time.Millisecond
)

// Spec tells a process what to do.
type Spec struct {
	Role
	Process     string
	Engine, DSN string
	// Folder takes the log.
	Folder string
	Seed   uint64
}

type process struct {
	Spec
	store *storage.Store
	log   *history.Log
	gate  *gate
}

// Run works until orders ends, and leaves its goroutines to the process's exit.
// Before each send it writes to reports how many messages have been confirmed
// since it last did, and waits for a byte from orders.
func Run(spec Spec, open storage.Opener, orders io.Reader, reports io.Writer) error {
	log, err := history.Create(spec.Folder, spec.Process)
	if err != nil {
		return err
	}
	p := &process{Spec: spec, log: log, gate: newGate(reports)}
	go p.start(context.Background(), open)
	return p.gate.listen(orders)
}

func (p *process) start(ctx context.Context, open storage.Opener) {
	options := StoreOptions()
	options.CommitTimeout, options.SweepInterval, options.Logger = CommitTimeout, time.Second, slog.Default()
	// A sweep under the lock would find it lost before the contender's own write does.
	options.DisableSweeper = p.Contends
	for {
		var err error
		if p.store, err = storage.Open(ctx, open, p.DSN, options); err == nil {
			break
		}
		slog.WarnContext(ctx, "cannot open the store", "error", err)
		time.Sleep(5 * retryPause)
	}
	for i := range p.Senders {
		name := p.Process + "-" + strconv.Itoa(i)
		go (&sender{process: p, name: name, random: p.random(name)}).run(ctx)
	}
	for i, name := range p.Consumes {
		c := &consumer{process: p, queue: queueNamed(name), random: p.random(name + strconv.Itoa(i))}
		if c.queue.Prefetched {
			go c.stream(ctx)
		} else {
			go c.poll(ctx)
		}
	}
	if p.Contends {
		go p.contend(ctx)
	}
}

// StoreOptions names the campaign's partition.
func StoreOptions() storage.Options {
	return storage.Options{Identity: storage.Identity{Name: "campaign"}, DisableSweeper: true, Logger: slog.New(slog.DiscardHandler)}
}

func (p *process) random(purpose string) *rand.Rand {
	return rand.New(rand.NewPCG(p.Seed, uint64(crc32.ChecksumIEEE([]byte(p.Process+purpose)))))
}

// upTo returns a duration above zero.
func upTo(random *rand.Rand, longest time.Duration) time.Duration {
	return 1 + time.Duration(random.Int64N(int64(longest)))
}

// resultOf reads an error as the documentation tells a program to.
func resultOf(err error) history.Result {
	if err == nil {
		return history.Result{Outcome: history.Confirmed}
	}
	result := history.Result{Outcome: history.Refused, Err: err.Error()}
	switch {
	case errors.Is(err, storage.ErrOutcomeUnknown):
		result.Outcome = history.Unknown
	case errors.Is(err, storage.ErrLeaseLost), errors.Is(err, storage.ErrLockLost):
		result.Outcome = history.Lost
	case !errors.Is(err, storage.ErrUnavailable) && !errors.Is(err, context.DeadlineExceeded):
		result.Unexpected = true
	}
	return result
}

// record logs a call that has just returned, and that needed no note beforehand.
func (p *process) record(call history.Call, err error) int {
	items := call.Items
	call.Result = resultOf(err)
	call.End, call.Items = history.Now(), items
	return p.log.Record(call)
}
