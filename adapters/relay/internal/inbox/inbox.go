// Package inbox holds what a source has prefetched, between the goroutine that reads the connection and the ingest.
package inbox

import (
	"context"
	"slices"
	"sync"

	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/internal/async"
)

const (
	// maxBytes is the size at which an inbox is full. Brokers bound a prefetch only in number.
	maxBytes = 16 << 20
	// overhead is about what a message takes beside its body and headers.
	overhead = 512
)

// Inbox is a queue of arrivals, each with the token by which it is acknowledged.
// It takes nothing more once its connection has ended.
type Inbox[Token any] struct {
	open context.Context

	mu       sync.Mutex
	arrivals []relay.Arrival
	tokens   []Token
	bytes    int
	changed  async.Broadcast
}

// New returns the inbox of a connection. open ends with that, and has the reason as its cause.
func New[Token any](open context.Context) *Inbox[Token] { return &Inbox[Token]{open: open} }

func sizeOf(a *relay.Arrival) int {
	size := overhead + len(a.Body)
	for name, value := range a.Headers {
		size += len(name) + len(value)
	}
	return size
}

// Put never blocks. The caller keeps the inbox in bounds with [Inbox.AwaitRoom].
func (b *Inbox[Token]) Put(a relay.Arrival, token Token) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.open.Err() == nil {
		b.arrivals, b.tokens, b.bytes = append(b.arrivals, a), append(b.tokens, token), b.bytes+sizeOf(&a)
		b.changed.Send()
	}
}

// Len returns the number of arrivals.
func (b *Inbox[Token]) Len() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.arrivals)
}

// AwaitRoom returns once the inbox is not full, or the connection has ended.
func (b *Inbox[Token]) AwaitRoom() {
	b.await(context.Background(), nil, func() bool { return b.bytes < maxBytes })
}

// Take waits for an arrival, and returns up to limit. If ctx ends first it returns nothing and no error.
func (b *Inbox[Token]) Take(ctx context.Context, limit int) ([]relay.Arrival, []Token, error) {
	b.await(ctx, nil, func() bool { return len(b.arrivals) > 0 })
	if err := context.Cause(b.open); err != nil {
		return nil, nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	n := min(limit, len(b.arrivals))
	arrivals, tokens := slices.Clone(b.arrivals[:n]), slices.Clone(b.tokens[:n])
	clear(b.arrivals[:n])
	b.arrivals, b.tokens = b.arrivals[n:], b.tokens[n:]
	for i := range arrivals {
		b.bytes -= sizeOf(&arrivals[i])
	}
	b.changed.Send()
	return arrivals, tokens, nil
}

// AwaitAnswer waits for a channel to close, and reports whether it has. It gives up without
// an error when the inbox is full, since the answer is then stuck behind messages.
func (b *Inbox[Token]) AwaitAnswer(ctx context.Context, answer <-chan struct{}) (bool, error) {
	full := b.await(ctx, answer, func() bool { return b.bytes >= maxBytes })
	switch {
	case b.open.Err() != nil:
		return false, context.Cause(b.open)
	case async.IsClosed(answer):
		return true, nil
	case full:
		return false, nil
	default:
		return false, context.Cause(ctx)
	}
}

// await reports whether reached became true before ctx or the connection ended, or stop closed.
func (b *Inbox[Token]) await(ctx context.Context, stop <-chan struct{}, reached func() bool) bool {
	for {
		b.mu.Lock()
		if reached() {
			b.mu.Unlock()
			return true
		}
		changed := b.changed.Next()
		b.mu.Unlock()
		select {
		case <-changed:
			continue
		case <-stop:
		case <-ctx.Done():
		case <-b.open.Done():
		}
		return false
	}
}
