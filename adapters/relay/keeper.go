package relay

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/internal/halve"
	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage"
)

// commitBytes ends a commit early, so that large messages are not all copied at once.
const commitBytes = 16 << 20

// keeper is the store's side of an ingest.
type keeper struct {
	store        *storage.Store
	queue, scope string
	remember     time.Duration
	log          *slog.Logger
	outage       outage
	counts       Ingested
}

// check fails if the store would take no message for the queue. It leaves an outage for later.
func (k *keeper) check(ctx context.Context) error {
	internal := storage.Internal(private.Key{})
	_, err := k.store.Send(ctx, k.queue, storage.Message{}, internal.DryRun(), internal.Untraced())
	if failure, ok := errors.AsType[*storage.WriteError](err); ok && !storage.IsTransient(err) && ctx.Err() == nil {
		return failure.Err
	}
	return nil
}

// keep returns nil once each arrival is durable: in the queue, or as a dead letter.
func (k *keeper) keep(ctx context.Context, arrivals []Arrival) error {
	ctx, cancel := async.WithGrace(ctx, stopGrace)
	defer cancel()
	all := make([]*incoming, len(arrivals))
	for i, a := range arrivals {
		m := newIncoming(a, k.scope, k.queue)
		if m.Fault == nil {
			m.Fault = storage.Internal(private.Key{}).Check(k.store, m.message())
		}
		all[i] = m
	}
	sound := slices.DeleteFunc(slices.Clone(all), func(m *incoming) bool { return m.Fault != nil })
	for len(sound) > 0 {
		n := 0
		for size := 0; n < len(sound) && size < commitBytes; n++ {
			size += sound[n].size()
		}
		if err := k.send(ctx, sound[:n]); err != nil {
			return err
		}
		sound = sound[n:]
	}
	return k.refuse(ctx, slices.DeleteFunc(all, func(m *incoming) bool { return m.Fault == nil }))
}

func (m *incoming) size() int {
	size := len(m.Body)
	for name, value := range m.Headers {
		size += len(name) + len(value)
	}
	return size
}

// send stores messages in order. Any that the database refuses gets a fault.
func (k *keeper) send(ctx context.Context, messages []*incoming) (failure error) {
	if err := k.chooseIDs(ctx, messages); err != nil {
		return err
	}
	halve.Run(len(messages), func(from, to int) (split bool) {
		if failure != nil {
			return false
		}
		part := messages[from:to]
		err := k.commit(ctx, part)
		for errors.Is(err, storage.ErrConflict) && k.yieldTakenIDs(ctx, part) {
			err = k.commit(ctx, part)
		}
		switch {
		case !isMessagesFault(err):
			failure = err
		case len(part) == 1:
			part[0].Fault = err
		}
		return isMessagesFault(err)
	})
	return failure
}

func isMessagesFault(err error) bool {
	return errors.Is(err, storage.ErrTooLarge) || errors.Is(err, storage.ErrInvalid) || errors.Is(err, storage.ErrConflict)
}

// chooseIDs looks up the derived IDs that decide which ID a message takes. A first delivery must not
// pass for a repeat of another, and a message that once yielded its original ID must do so again.
func (k *keeper) chooseIDs(ctx context.Context, messages []*incoming) error {
	internal := storage.Internal(private.Key{})
	var batch storage.Batch
	var asked []*incoming
	seen := map[string]bool{}
	for _, m := range messages {
		switch {
		case m.derived == "":
		case m.First && seen[m.derived]:
			m.yieldID()
		case m.First || m.hasOriginalID():
			batch.Send(k.queue, storage.Message{ID: m.derived}, internal.Fingerprint(m.Body), internal.DryRun(), internal.Untraced())
			asked = append(asked, m)
		}
		seen[m.derived] = true
	}
	if len(asked) == 0 {
		return nil
	}
	result, err := k.apply(ctx, func() *storage.Batch { return &batch })
	if err != nil && !isMessagesFault(err) { // the commit will find the message at fault
		return err
	}
	for i, receipt := range result.Receipts {
		if receipt.Duplicate {
			asked[i].yieldID()
		}
	}
	return nil
}

// yieldTakenIDs finds the messages whose IDs belong to others, and reports whether there were any.
func (k *keeper) yieldTakenIDs(ctx context.Context, messages []*incoming) (found bool) {
	// One alone is known to be at fault. A lookup could meet an outage, and leave it to become a dead letter.
	if m := messages[0]; len(messages) == 1 && !m.hasRandomID() {
		m.yieldID()
		return true
	}
	// The lookups run concurrently so that they can share a commit.
	taken := make([]bool, len(messages))
	var asking sync.WaitGroup
	for i, m := range messages {
		asking.Go(func() {
			_, err := k.store.Send(ctx, k.queue, m.message(), append(k.options(m), storage.Internal(private.Key{}).DryRun())...)
			taken[i] = errors.Is(err, storage.ErrConflict) // after another error the batch is split
		})
	}
	asking.Wait()
	owners := map[string]*incoming{}
	for i, m := range messages {
		if owner := owners[m.ID]; taken[i] || owner != nil && owner.derived != m.derived {
			m.yieldID()
			found = true
		} else {
			owners[m.ID] = m
		}
	}
	return found
}

func (k *keeper) options(m *incoming) []storage.SendOption {
	internal := storage.Internal(private.Key{})
	options := []storage.SendOption{internal.Untraced(), storage.Remember(k.window(m))}
	if m.hasOriginalID() {
		options = append(options, internal.Fingerprint(m.fingerprint))
	}
	return options
}

func (k *keeper) window(m *incoming) time.Duration {
	if m.hasRandomID() {
		return min(k.remember, rememberRandom)
	}
	return k.remember
}

func (k *keeper) commit(ctx context.Context, messages []*incoming) error {
	result, err := k.apply(ctx, func() *storage.Batch {
		var batch storage.Batch
		for _, m := range messages {
			batch.Send(k.queue, m.message(), k.options(m)...)
		}
		return &batch
	})
	for _, receipt := range result.Receipts {
		if receipt.Duplicate {
			k.counts.Duplicates++
		} else {
			k.counts.Stored++
		}
	}
	return err
}

// apply builds the batch anew for each try, since its messages age.
func (k *keeper) apply(ctx context.Context, build func() *storage.Batch) (result storage.Result, err error) {
	err = k.persist(ctx, func() (err error) {
		result, err = k.store.Apply(ctx, build())
		return err
	})
	return result, err
}

// persist repeats a write through an outage.
func (k *keeper) persist(ctx context.Context, write func() error) error {
	for {
		err := write()
		switch {
		case !storage.IsTransient(err):
			k.outage.end(ctx)
			return err
		case ctx.Err() != nil:
			return fmt.Errorf("the database is still down: %w", err)
		}
		k.outage.wait(ctx, err)
	}
}
