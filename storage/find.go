package storage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/restante-mq/restante/storage/driver"
)

// Find returns one message of a queue, in any state, or [ErrNotFound]. It
// changes nothing, and its cost does not grow with the backlog.
func (s *Store) Find(ctx context.Context, queue, id string) (Entry, error) {
	if err := checkQueue(queue); err != nil {
		return Entry{}, err
	}
	entries, err := s.find(ctx, queue, id)
	if err != nil {
		return Entry{}, err
	}
	if len(entries) == 0 {
		return Entry{}, fmt.Errorf("message %q of the queue %q is %w", id, queue, ErrNotFound)
	}
	return entries[0], nil
}

// Locate is [Store.Find] in every queue. The entries are sorted by queue, and share one body, headers and tags.
func (s *Store) Locate(ctx context.Context, id string) ([]Entry, error) {
	entries, err := s.find(ctx, "", id)
	if err == nil && len(entries) == 0 {
		return nil, fmt.Errorf("message %q is %w", id, ErrNotFound)
	}
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Queue, b.Queue) })
	return entries, err
}

// find returns a message's unexpired deliveries in one queue, or in all if queue is empty.
func (s *Store) find(ctx context.Context, queue, id string) (entries []Entry, _ error) {
	if err := checkName("ID", id); err != nil {
		return nil, err
	}
	if missing, is := s.driver.(missingPartition); is {
		return nil, missing.err
	}
	found, err := call(ctx, s, func(ctx context.Context) (driver.Found, error) { return s.driver.Find(ctx, queue, id) })
	if err != nil && !errors.Is(err, ErrNotFound) {
		return nil, err
	}
	if len(found.Deliveries) == 0 {
		return nil, nil
	}
	m, damage := decodeSized(found.Content, found.Deliveries[0].Size)
	for _, d := range found.Deliveries {
		if d.Lane != driver.Expired && !d.Expired(found.Now) && !driver.IsTemporaryFeed(d.Queue) {
			entries = append(entries, entryOf(m, damage, d, found.Now))
		}
	}
	return entries, nil
}
