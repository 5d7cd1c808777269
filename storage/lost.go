package storage

import (
	"sync"
	"sync/atomic"
	"time"
)

// Lost returns a channel that is closed once another consumer may have the message: its lease
// has run out, its renewal was refused, or its consumer has closed. Work on it should then stop,
// though settling still succeeds until another has taken it. A lease is not lost while it is being
// settled or once it has been. A successful [Outbox.Ack] counts as that, whatever becomes of its transaction.
func (d *Delivery) Lost() <-chan struct{} {
	if d.lease == nil { // it did not come from a store
		return nil
	}
	return d.lease.channel()
}

// leaseWatch tells a delivery's holder when its lease is lost. It starts no timer until someone listens.
type leaseWatch struct {
	mu sync.Mutex
	// end is the earliest that the lease may run out, on this host's clock.
	end   time.Time
	timer *time.Timer
	// settling counts the tries at settling that are under way or have succeeded.
	settling int
	// tried says that there has been one, whatever came of it.
	tried, lost bool
	listeners   []func()
	closed      chan struct{}
	// verdict is nil until the holder has tried to nack, snooze, release or reject.
	verdict atomic.Pointer[verdict]
}

// onLoss has listener called once, at once if the lease is lost already. It must not use the watch.
func (w *leaseWatch) onLoss(listener func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.listen(listener)
}

func (w *leaseWatch) channel() <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed == nil {
		w.closed = make(chan struct{})
		w.listen(func() { close(w.closed) })
	}
	return w.closed
}

// listen needs mu.
func (w *leaseWatch) listen(listener func()) {
	if w.lost {
		listener()
		return
	}
	w.listeners = append(w.listeners, listener)
	w.check()
}

// check needs mu. It loses a lease that has run out, and otherwise sets the timer for its end.
func (w *leaseWatch) check() {
	if w.lost || w.settling > 0 || len(w.listeners) == 0 {
		return
	}
	switch left := time.Until(w.end); {
	case left <= 0:
		w.notify()
	case w.timer != nil:
		w.timer.Reset(left)
	default:
		w.timer = time.AfterFunc(left, func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.check()
		})
	}
}

// notify needs mu.
func (w *leaseWatch) notify() {
	w.lost = true
	for _, listener := range w.listeners {
		listener()
	}
	w.listeners = nil
	w.stopTimer()
}

// stopTimer needs mu.
func (w *leaseWatch) stopTimer() {
	if w.timer != nil {
		w.timer.Stop()
	}
}

// setEnd follows a renewal or an extension.
func (w *leaseWatch) setEnd(end time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.end = end
	w.check()
}

func (w *leaseWatch) lose() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.end = time.Time{} // for a try at settling that is under way, and fails
	if w.settling == 0 {
		w.notify()
	}
}

// beginSettling reports whether this is the first try.
func (w *leaseWatch) beginSettling() (first bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	first, w.tried = !w.tried, true
	w.settling++
	w.stopTimer()
	return first
}

// endSettling follows beginSettling. After a failure the lease can be lost again.
func (w *leaseWatch) endSettling(err error) {
	if err == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.settling--
	w.check()
}
