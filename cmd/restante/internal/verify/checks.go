package verify

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/restante-mq/restante/storage"
)

// deliveryWait is how long a message that is due may take to arrive.
const deliveryWait = 10 * time.Second

func (t *trial) accept(ctx context.Context) error {
	const queue = "accept"
	sent := storage.Message{ID: "accepted é😀 ", Headers: map[string]string{"bytes": "\x00\xff😀"}, Body: make([]byte, 256)}
	for i := range sent.Body {
		sent.Body[i] = byte(i)
	}
	if _, err := t.store.Send(ctx, queue, sent); err != nil {
		return err
	}
	if again, err := t.store.Send(ctx, queue, sent); err != nil {
		return err
	} else if !again.Duplicate {
		return errors.New("a message that was sent again was not seen as a duplicate")
	}
	_, err := t.store.Send(ctx, queue, storage.Message{ID: sent.ID})
	if err := expectRefusal("another body under the same ID", err, storage.ErrConflict); err != nil {
		return err
	}
	got, err := take(ctx, t.store, queue, sent.ID, 1)
	if err != nil {
		return err
	}
	if !bytes.Equal(got.Body, sent.Body) || !maps.Equal(got.Headers, sent.Headers) {
		return errors.New("the body or the headers came back changed")
	}
	return expectIDs("the queue", t.store.Peek(ctx, queue), sent.ID)
}

func (t *trial) failedHandling(ctx context.Context) error {
	const queue, id = "failed handling", "failing"
	if err := t.store.SetPolicy(ctx, queue, storage.Policy{MaxAttempts: 2, Backoff: 10 * time.Millisecond}); err != nil {
		return err
	}
	if _, err := t.store.Send(ctx, queue, storage.Message{ID: id}); err != nil {
		return err
	}
	var former *storage.Delivery
	for attempt := 1; attempt <= 2; attempt++ {
		held, err := take(ctx, t.store, queue, id, attempt)
		if err != nil {
			return err
		}
		if err := t.expectNothing(ctx, queue, "a leased message"); err != nil {
			return err
		}
		if former != nil {
			if err := expectRefusal("a former holder's acknowledgement", former.Ack(ctx), storage.ErrLeaseLost); err != nil {
				return err
			}
		}
		if err := held.Nack(ctx, "failed on purpose"); err != nil {
			return err
		}
		former = held
	}
	if err := expectIDs("the dead letters", t.store.DeadLetters(ctx, queue), id); err != nil {
		return err
	}
	if _, err := t.store.ReplayAll(ctx, queue); err != nil {
		return err
	}
	_, err := take(ctx, t.store, queue, id, 1)
	return err
}

func (t *trial) acknowledge(ctx context.Context) error {
	const queue, first, second = "acknowledge", "acknowledged", "next"
	if _, err := t.store.SendMany(ctx, queue, []storage.Message{{ID: first}, {ID: second}}); err != nil {
		return err
	}
	held, err := take(ctx, t.store, queue, first, 1)
	if err != nil {
		return err
	}
	if err := held.Ack(ctx); err != nil {
		return err
	}
	if err := expectIDs("the queue", t.store.Peek(ctx, queue), second); err != nil {
		return err
	}
	return expectRefusal("a second acknowledgement", held.Ack(ctx), storage.ErrLeaseLost)
}

func (t *trial) expiry(ctx context.Context) error {
	const queue, lasting = "expiry", "lasting"
	messages := []storage.Message{{ID: "expiring", TTL: 100 * time.Millisecond}, {ID: lasting, TTL: time.Hour}}
	if _, err := t.store.SendMany(ctx, queue, messages); err != nil {
		return err
	}
	// The database's clock decides, so this looks until the message has gone.
	for deadline := time.Now().Add(deliveryWait); ; time.Sleep(20 * time.Millisecond) {
		err := expectIDs("the queue", t.store.Peek(ctx, queue), lasting)
		if err == nil {
			break
		}
		if ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
	}
	if _, err := take(ctx, t.store, queue, lasting, 1); err != nil {
		return err
	}
	swept, err := t.store.Sweep(ctx)
	if err == nil && swept.Messages != 1 {
		return fmt.Errorf("the sweep removed %d messages, not 1", swept.Messages)
	}
	return err
}

// take receives one message, which must be the given attempt at the given ID.
func take(ctx context.Context, store *storage.Store, queue, id string, attempt int) (*storage.Delivery, error) {
	return takeFor(ctx, store, queue, id, attempt, checkTimeout)
}

func takeFor(ctx context.Context, store *storage.Store, queue, id string, attempt int, lease time.Duration) (*storage.Delivery, error) {
	got, err := store.Receive(ctx, queue, storage.Wait(deliveryWait), storage.Lease(lease))
	switch {
	case err != nil:
		return nil, err
	case len(got) == 0:
		return nil, fmt.Errorf("message %q was not delivered within %v", id, deliveryWait)
	case got[0].ID != id || got[0].Attempt != attempt:
		return nil, fmt.Errorf("expected attempt %d of %q, but got attempt %d of %q", attempt, id, got[0].Attempt, got[0].ID)
	}
	return got[0], nil
}

func (t *trial) expectNothing(ctx context.Context, queue, what string) error {
	got, err := t.store.Receive(ctx, queue)
	if err == nil && len(got) > 0 {
		return fmt.Errorf("%s was delivered", what)
	}
	return err
}

func expectRefusal(what string, got, want error) error {
	switch {
	case got == nil:
		return fmt.Errorf("%s was accepted", what)
	case errors.Is(got, want):
		return nil
	}
	return got
}

func expectIDs(where string, entries iter.Seq2[storage.Entry, error], want ...string) error {
	got, err := listIDs(entries)
	if err == nil && !slices.Equal(got, want) {
		return fmt.Errorf("expected %q in %s, but found %q", want, where, got)
	}
	return err
}

func listIDs(entries iter.Seq2[storage.Entry, error]) ([]string, error) {
	var ids []string
	for entry, err := range entries {
		if err != nil {
			return nil, err
		}
		ids = append(ids, entry.ID)
	}
	return ids, nil
}
