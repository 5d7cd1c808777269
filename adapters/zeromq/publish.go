package zeromq

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/restante-mq/restante/adapters/zeromq/internal/zmtp"
	"github.com/restante-mq/restante/delivery"
	"github.com/restante-mq/restante/internal/queueserver"
	"github.com/restante-mq/restante/storage"
)

// A publish waits only so long for room in the window, and hardly at all after one
// that found none: the heartbeats and ACKs behind it may be what makes room.
const (
	windowWait     = time.Second
	busyWindowWait = time.Millisecond
)

var errBusy = errors.New("too many publishes are waiting for the store")

// publisher answers one connection's publishes.
type publisher struct {
	*control
	conn    *zmtp.Conn
	session *delivery.Session
	busy    bool
	// failing keeps an outage from logging every message.
	failing atomic.Bool
}

func (p *publisher) publish(ctx context.Context, command publishCommand) {
	m, err := command.message(time.Now(), p.maxBody)
	switch {
	case errors.Is(err, errExpired) && !p.registry.covers(command.topic):
		err = delivery.ErrNoConsumer // which the protocol checks first
	case err == nil:
		err = p.submit(ctx, delivery.Queue(queueserver.QueuePrefix+command.topic), m)
	}
	if err != nil && ctx.Err() == nil {
		p.answer(command.id, err)
	}
}

func (p *publisher) submit(ctx context.Context, to delivery.Destination, m delivery.Message) error {
	wait := windowWait
	if p.busy {
		wait = busyWindowWait
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	err := p.session.SendAsync(ctx, to, m, p.answer)
	p.busy = errors.Is(err, context.DeadlineExceeded)
	if p.busy {
		return errBusy
	}
	return err
}

func (p *publisher) answer(id string, outcome error) {
	switch {
	case outcome == nil:
		p.failing.Store(false)
		p.conn.Send(frames("ACCEPTED", id)...)
	case errors.Is(outcome, delivery.ErrNoConsumer):
		p.conn.Send(frames("UNROUTABLE", id)...)
	default:
		code := errorCode(outcome)
		if code == storageFailure && !p.failing.Swap(true) {
			p.log.Warn("cannot store a client's messages", "remote", p.conn.Remote(), "error", outcome)
		}
		p.conn.Send(frames("ERROR", code, id)...)
	}
}

const storageFailure = "StorageFailure"

func errorCode(err error) string {
	switch {
	case errors.Is(err, storage.ErrConflict):
		return "IdentifierConflict"
	case errors.Is(err, storage.ErrInvalid), errors.Is(err, storage.ErrTooLarge):
		return "InvalidPublish"
	case errors.Is(err, errExpired):
		return "Expired"
	case errors.Is(err, errBusy), errors.Is(err, delivery.ErrFull):
		return "StorageBusy"
	default:
		return storageFailure
	}
}
