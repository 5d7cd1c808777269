package integration

import (
	"time"

	"github.com/restante-mq/restante/storage"
)

func text(body string) storage.Message { return storage.Message{Body: []byte(body)} }

func named(id, body string) storage.Message { return storage.Message{ID: id, Body: []byte(body)} }

func (s *site) send(store *storage.Store, queue string, bodies ...string) {
	s.Helper()
	for _, body := range bodies {
		_, err := store.Send(s.ctx, queue, text(body))
		s.must.NoError(err)
	}
}

// take waits for one message, and by default leases it for longer than any test.
func (s *site) take(store *storage.Store, queue string, options ...storage.ReceiveOption) *storage.Delivery {
	s.Helper()
	options = append([]storage.ReceiveOption{storage.Wait(patience()), storage.Lease(24 * time.Hour)}, options...)
	taken, err := store.Receive(s.ctx, queue, options...)
	s.must.NoError(err)
	s.must.Len(taken, 1)
	return taken[0]
}

// drain acknowledges all that is ready, and returns the bodies.
func (s *site) drain(store *storage.Store, queue string) (bodies []string) {
	s.Helper()
	for {
		taken, err := store.Receive(s.ctx, queue, storage.Max(storage.MaxReceive), storage.Lease(time.Hour))
		s.must.NoError(err)
		if len(taken) == 0 {
			return bodies
		}
		s.must.NoError(store.Ack(s.ctx, taken...))
		for _, d := range taken {
			bodies = append(bodies, string(d.Body))
		}
	}
}

func (s *site) peek(store *storage.Store, queue string) (entries []storage.Entry) {
	s.Helper()
	for entry, err := range store.Peek(s.ctx, queue) {
		s.must.NoError(err)
		entries = append(entries, entry)
	}
	return entries
}

// requireDelivery takes a message through a store whose queue is empty.
func (s *site) requireDelivery(store *storage.Store) {
	s.Helper()
	s.send(store, queue, "probe")
	s.must.Equal([]string{"probe"}, s.drain(store, queue))
}
