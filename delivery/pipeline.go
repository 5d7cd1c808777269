package delivery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage"
)

// A pipeline stops adding requests to a batch at any of these.
const (
	batchCount      = 2048
	batchDeliveries = 8192
	batchBytes      = 8 << 20
)

// pipeline carries out a session's requests in order, on one worker. Those that gather during one
// write go to the store as one batch in the next, so even a lone client that does not wait for
// receipts gets group commit. Only acknowledgements overtake, and only sends that wait for room.
type pipeline struct {
	broker  *Broker
	session *Session
	// alwaysWaits has sends wait for room even under [Limits.Refuse].
	alwaysWaits bool

	// pending are the requests that the worker has not begun.
	pending    []*request
	windowUsed int64
	running    bool
	// full, unless nil, is the limit at which the first pending send waits.
	full *FullError
	// progress is signalled when a request ends or the worker stops.
	progress async.Broadcast
	// unreported is the first failure that no caller was told of.
	unreported error
	// halted, unless nil, fails every later request. Only the worker changes it, and so may read it unlocked.
	halted error
}

// submit adds a request once the window has room.
func (p *pipeline) submit(ctx context.Context, req *request) error {
	p.broker.mu.Lock()
	defer p.broker.mu.Unlock()
	for ctx.Err() == nil && !p.session.closed && req.bytes > 0 && p.windowUsed >= p.windowLocked() {
		if err := p.awaitWindowLocked(ctx); err != nil {
			return err
		}
	}
	if p.session.closed {
		return errClosed("session")
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	p.addLocked(req)
	return nil
}

// windowLocked returns the window's size, which shrinks while the intake pool is full.
func (p *pipeline) windowLocked() int64 {
	if p.broker.budget.pool.fullFor(p.session.intake) {
		return min(p.session.options.Window, Allowance)
	}
	return p.session.options.Window
}

// awaitWindowLocked unlocks, and waits for progress. It gives up for a remote
// client whose acknowledgements, which would make the room, may be behind the send.
func (p *pipeline) awaitWindowLocked(ctx context.Context) error {
	if p.session.options.Peer == nil {
		p.awaitProgressLocked(ctx)
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, p.broker.limits.Stall)
	defer cancel()
	p.awaitProgressLocked(limited)
	full, stuck := p.full, false
	if full != nil && limited.Err() != nil && ctx.Err() == nil {
		p.broker.mu.without(func() { stuck = p.session.intake.isHolding() })
	}
	if stuck {
		return full
	}
	return nil
}

// awaitProgressLocked unlocks while it waits.
func (p *pipeline) awaitProgressLocked(ctx context.Context) {
	progress := p.progress.Next()
	p.broker.mu.without(func() { async.Wait(ctx, progress) })
}

func (p *pipeline) addLocked(req *request) {
	req.routesChecked = p.broker.requireRoutesLocked(req)
	p.pending = append(p.pending, req)
	p.useWindowLocked(req.bytes)
	p.wakeLocked()
}

// useWindowLocked takes a part of the window or, if negative, frees it.
func (p *pipeline) useWindowLocked(bytes int64) {
	p.windowUsed += bytes
	p.session.intake.addSubmittedLocked(bytes)
}

// do submits a request and returns its outcome.
func (p *pipeline) do(ctx context.Context, req *request) error {
	finished := req.doneChannel()
	if err := p.submit(ctx, req); err != nil {
		return err
	}
	return p.wait(ctx, req, finished)
}

// wait returns a request's outcome. If ctx ends first, a request that has not begun
// is withdrawn, unless it is an acknowledgement outside a transaction.
func (p *pipeline) wait(ctx context.Context, req *request, finished <-chan struct{}) error {
	async.Wait(ctx, finished)
	if !async.IsClosed(finished) && p.withdraw(req) {
		p.broker.redeliver(req.acks, ctx.Err())
		return ctx.Err()
	}
	if async.IsClosed(finished) {
		return req.err
	}
	return fmt.Errorf("%w: %w", storage.ErrOutcomeUnknown, ctx.Err())
}

func (p *pipeline) withdraw(req *request) bool {
	p.broker.mu.Lock()
	defer p.broker.mu.Unlock()
	i := slices.Index(p.pending, req)
	if i < 0 || len(req.acks) > 0 && !req.atomic {
		return false
	}
	p.pending = slices.Delete(p.pending, i, i+1)
	p.useWindowLocked(-req.bytes)
	p.wakeLocked()
	return true
}

func (p *pipeline) takeUnreported() (err error) {
	p.broker.mu.with(func() { err, p.unreported = p.unreported, nil })
	return err
}

// wakeLocked starts the worker, unless it is running.
func (p *pipeline) wakeLocked() {
	if p.running {
		return
	}
	p.running = true
	select {
	case p.broker.idleWorkers <- p:
	default:
		go p.broker.runPipelines(p)
	}
}

// runPipelines is the worker of one pipeline after another, since a new goroutine
// would have to grow its stack for each request. A nil pipeline ends it.
func (b *Broker) runPipelines(p *pipeline) {
	for p != nil {
		p.run()
		select {
		case p = <-b.idleWorkers:
		case <-b.ctx.Done():
			return
		}
	}
}

// endIdleWorkers never waits.
func (b *Broker) endIdleWorkers() {
	for {
		select {
		case b.idleWorkers <- nil:
		default:
			return
		}
	}
}

// run is the worker. It stops when it can do nothing more without a new request or more room.
func (p *pipeline) run() {
	p.broker.mu.Lock()
	defer p.broker.mu.Unlock()
	for {
		finished, batch, routesChecked := p.takeLocked()
		if len(finished)+len(batch) == 0 && routesChecked == nil {
			break
		}
		p.broker.mu.without(func() {
			p.report(finished)
			p.write(batch)
			if routesChecked != nil {
				<-routesChecked
			}
		})
	}
	p.running = false
	p.progress.Send()
}

// takeLocked removes pending requests: the leading ones that are refused or need no store, which it
// finishes, and then the next batch. If it stops at one whose routes are being checked, it returns that one's channel.
func (p *pipeline) takeLocked() (finished, batch []*request, routesChecked <-chan struct{}) {
	b := p.broker
	var count, deliveries int
	var bytes int64
	var blocked, stopped bool
	p.full = nil
	p.pending = slices.DeleteFunc(p.pending, func(req *request) (taken bool) {
		stopped = stopped || count >= batchCount || deliveries >= batchDeliveries || bytes >= batchBytes
		if stopped || blocked && !req.overtakes() {
			return false
		}
		if req.routesChecked != nil && !async.IsClosed(req.routesChecked) {
			stopped, routesChecked = true, req.routesChecked
			return false
		}
		wait, err := p.admitLocked(req)
		switch {
		case wait:
			blocked, b.blocked[p] = true, struct{}{}
			return false
		case len(batch) > 0 && (err != nil || deliveries+req.deliveries() > 2*batchDeliveries): // it must follow the batch
			stopped = true
			return false
		case err != nil || len(batch) == 0 && !req.needsStore():
			req.storeBytes = 0
			p.finishLocked(req, err)
			finished = append(finished, req)
		default:
			b.budget.storeUse.pending += req.storeBytes
			batch = append(batch, req)
		}
		count, deliveries, bytes = count+req.count(), deliveries+req.deliveries(), bytes+req.bytes
		return true
	})
	p.session.intake.blocked = p.full != nil
	return finished, batch, routesChecked
}

// admitLocked decides whether a request goes ahead, waits for room or fails. In a closed session none waits.
func (p *pipeline) admitLocked(req *request) (wait bool, err error) {
	if p.halted != nil {
		return false, p.halted
	}
	found := p.broker.checkLimitsLocked(req, p.session.options.Admission)
	switch {
	case found.refusal != nil:
		return false, found.refusal
	case found.full != nil && (p.session.closed || p.broker.limits.Refuse && !p.alwaysWaits):
		return false, found.full
	case found.full != nil:
		p.full = found.full
		return true, nil
	default:
		return found.busy && !p.session.closed, nil
	}
}

// finishLocked records a request's outcome, and gives it its effects outside the store.
func (p *pipeline) finishLocked(req *request, err error) {
	b := p.broker
	defer b.budget.roomChangedLocked()
	req.err = err
	p.useWindowLocked(-req.bytes)
	b.budget.storeUse.pending -= req.storeBytes
	p.progress.Send()
	if err != nil && req.done == nil {
		p.unreported = cmp.Or(p.unreported, err)
	}
	// An acknowledgement that failed by itself needs no redelivery: the store returns its message.
	if err != nil && (req.atomic || len(req.sends) > 0 || p.halted != nil) {
		if p.session.options.HaltOnFailure && p.halted == nil {
			p.halted = fmt.Errorf("an earlier send or commit failed: %v", err) //nolint:errorlint // the later ones certainly did not happen
		}
		for _, m := range req.sends {
			if m.persistent && m.to.IsTopic() && errors.Is(err, storage.ErrOutcomeUnknown) {
				b.unconfirmed.add(m.ID)
			}
		}
		req.redeliver = true
		return
	}
	for _, m := range req.sends {
		b.acceptLocked(m)
	}
	for _, r := range req.acks {
		if r.inMemory != nil {
			r.queue.freeLocked(r.inMemory)
		} else if err == nil {
			b.budget.storeUse.stored -= r.size
		}
		r.queue.settledLocked(1)
	}
}

// report tells the callers of finished requests.
func (p *pipeline) report(finished []*request) {
	for _, req := range finished {
		if req.redeliver {
			p.broker.redeliver(req.acks, req.err)
		}
		if req.done != nil {
			req.done(req.err)
		}
	}
}
