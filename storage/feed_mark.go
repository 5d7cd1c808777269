package storage

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage/driver"
)

// pinDelay keeps a pin from being received. One that a crash has left is then dropped.
const pinDelay = 24 * time.Hour

// FeedMark tells what a feed held at one moment from what has come since. The zero value excludes nothing.
//
// A queue's keys rise, but only past those that are still stored. So a feed that is not empty gets a pin:
// a delayed message, whose key is the mark, and which stays until the feed has caught up.
type FeedMark struct {
	key int64
	// began is before the pin was sent.
	began time.Time
	// void is set, for all the marks so far, once their last pin has gone: its key may then be given out again.
	void *atomic.Bool
}

// Excludes reports whether a message of the batch that is being handled was published before the mark.
func (m FeedMark) Excludes(d *Delivery) bool {
	return m.void != nil && !m.void.Load() && (keyPrecedes(d.key, m.key) || internalAPI{}.Arrived(d).Before(m.began))
}

// keyPrecedes allows for a journal, which negates the keys of what has moved to its database. All that precedes a pin has.
func keyPrecedes(key, pin int64) bool { return 0 < key && key < pin || pin < key && key < 0 }

type feedPin struct {
	FeedMark
	id string
}

type feedMarks struct {
	// marking is held while the pin changes. It guards last and lastNumber.
	marking async.Semaphore
	// pin is the latest, or nil.
	pin atomic.Pointer[feedPin]
	// begun numbers the marks, so that callers who wait together can share the next.
	begun      atomic.Int64
	last       FeedMark
	lastNumber int64
}

// Mark is for a new subscriber, who must not get what the feed holds already.
func (f *Feed) Mark(ctx context.Context) (FeedMark, error) {
	m := &f.marks
	earlier := m.begun.Load()
	if err := m.marking.Lock(ctx); err != nil {
		return FeedMark{}, err
	}
	defer m.marking.Unlock()
	if m.lastNumber > earlier {
		return m.last, nil
	}
	number, mark := m.begun.Add(1), FeedMark{}
	// These are in the order in which a message passes them, so none is missed on its way.
	for _, err := range f.store.browse(ctx, f.queue, FirstBlocked, FirstWaiting, FirstHandedOut) {
		if err == nil {
			mark, err = f.movePin(ctx)
		}
		if err != nil {
			return FeedMark{}, err
		}
		break
	}
	m.last, m.lastNumber = mark, number
	return mark, nil
}

// movePin sends a pin, which takes over from the last. It needs marking.
func (f *Feed) movePin(ctx context.Context) (FeedMark, error) {
	s, pin := f.store, &feedPin{FeedMark: FeedMark{began: time.Now(), void: new(atomic.Bool)}}
	receipt, err := s.Send(ctx, f.queue, Message{Delay: pinDelay}, internalAPI{}.Untraced())
	if err == nil {
		_, err = call(ctx, s, s.driver.Mark) // which moves all that a journal holds, so that the keys stay as they are
	}
	if err == nil {
		pin.id = receipt.ID
		pin.key, err = f.keyOf(ctx, pin.id)
	}
	if err != nil {
		return FeedMark{}, err
	}
	last := f.marks.pin.Load()
	if last != nil && f.isPinned(ctx, last) == nil && !last.void.Load() {
		pin.void = last.void
	} else if last != nil {
		last.void.Store(true)
	}
	f.marks.pin.Store(pin)
	if last != nil {
		_ = s.Cancel(ctx, f.queue, last.id) // if that fails, it is dropped when it is due
	}
	return pin.FeedMark, nil
}

// checkPin voids the marks if they would exclude a message, and the database has forgotten their pin.
func (f *Feed) checkPin(ctx context.Context, deliveries []*Delivery) error {
	pin := f.marks.pin.Load()
	if pin == nil || !slices.ContainsFunc(deliveries, pin.Excludes) {
		return nil
	}
	err := f.isPinned(ctx, pin)
	if errors.Is(err, ErrNotFound) {
		if f.marks.pin.Load() == pin { // or else it has just been replaced
			pin.void.Store(true)
		}
		return nil
	}
	return err
}

// isPinned fails with [ErrNotFound] if the pin has gone, or has another key.
func (f *Feed) isPinned(ctx context.Context, pin *feedPin) error {
	key, err := f.keyOf(ctx, pin.id)
	if err == nil && key != pin.key {
		return ErrNotFound
	}
	return err
}

func (f *Feed) keyOf(ctx context.Context, id string) (int64, error) {
	found, err := call(ctx, f.store, func(ctx context.Context) (driver.Found, error) { return f.store.driver.Find(ctx, f.queue, id) })
	if err != nil || len(found.Deliveries) == 0 {
		return 0, cmp.Or(err, ErrNotFound)
	}
	return found.Deliveries[0].Key, nil
}

// unpin is for a feed that has been found empty since the pin, which may be nil, was sent.
func (f *Feed) unpin(ctx context.Context, pin *feedPin) error {
	if pin == nil {
		return nil
	}
	if err := f.marks.marking.Lock(ctx); err != nil {
		return err
	}
	defer f.marks.marking.Unlock()
	if !f.marks.pin.CompareAndSwap(pin, nil) {
		return nil
	}
	pin.void.Store(true)
	if err := f.store.Cancel(ctx, f.queue, pin.id); !errors.Is(err, ErrNotFound) {
		return err
	}
	return nil
}
