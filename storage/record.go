package storage

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/restante-mq/restante/storage/driver"
)

// Record is a message kept in a collection, apart from the queues, for a broker
// that dispatches by itself. It stays until it is removed or expires. Its TTL
// reads back as the time that is left, so setting it as it was read keeps its expiry.
type Record struct {
	Message
	// Expires is on the database's clock, and zero for never.
	Expires time.Time
	// Version is for [Store.SetIf]. It is positive and changes with each write, but does not rise.
	Version int64
}

// CollectionStats counts a collection's records, and the bytes of their bodies and their other fields but the ID.
type CollectionStats = driver.CollectionStats

// Filter narrows a collection for [Store.Get], [Store.Count] and [Store.Clear].
type Filter func(*selection)

type selection struct {
	driver.Selection
	err error
}

// WithTopic keeps the records of exactly this topic, which may be empty. A call takes one topic at most.
func WithTopic(topic string) Filter {
	return func(s *selection) {
		if s.Topic != nil && *s.Topic != topic {
			s.err = invalid("the filters name two topics, %.80q and %.80q; make one call for each", *s.Topic, topic)
		}
		s.Topic = &topic
	}
}

// Set stores a record and returns its ID. It replaces one with that ID in every
// field, expiry included, but keeps its place in the collection. Collections
// whose names begin with "restante." are the store's own, and are refused.
func (s *Store) Set(ctx context.Context, collection string, m Message) (string, error) {
	return setRecord(ctx, s.Apply, collection, m)
}

// SetIf is [Store.Set] for a record that still has the [Record.Version] given, or that does
// not exist if that is zero. It returns the new version, or fails with [ErrChanged].
func (s *Store) SetIf(ctx context.Context, collection string, m Message, version int64) (int64, error) {
	return setRecordIf(ctx, s.Apply, collection, m, version)
}

// Remove deletes a record, and reports whether there was one.
func (s *Store) Remove(ctx context.Context, collection, id string) (bool, error) {
	return removeRecord(ctx, s.Apply, collection, id)
}

// RemoveIf deletes a record that still has the version given, and otherwise fails with [ErrChanged].
func (s *Store) RemoveIf(ctx context.Context, collection, id string, version int64) error {
	var b Batch
	b.RemoveIf(collection, id, version)
	_, err := s.Apply(ctx, &b)
	return err
}

// applyFunc is [Store.Apply] or [Outbox.Apply].
type applyFunc func(context.Context, *Batch) (Result, error)

func setRecord(ctx context.Context, apply applyFunc, collection string, m Message) (string, error) {
	var b Batch
	b.Set(collection, m)
	result, err := apply(ctx, &b)
	if err != nil {
		return "", err
	}
	return result.Set[0], nil
}

func setRecordIf(ctx context.Context, apply applyFunc, collection string, m Message, version int64) (int64, error) {
	var b Batch
	b.SetIf(collection, m, version)
	b.records[0].version = driver.NewVersion()
	if _, err := apply(ctx, &b); err != nil {
		return 0, err
	}
	return b.records[0].version, nil
}

func removeRecord(ctx context.Context, apply applyFunc, collection, id string) (bool, error) {
	var b Batch
	b.Remove(collection, id)
	result, err := apply(ctx, &b)
	return err == nil && result.Removed[0], err
}

// setOwn stores a record in one of the store's own collections.
func (s *Store) setOwn(ctx context.Context, collection string, m Message) error {
	_, err := s.Apply(ctx, &Batch{records: []recordWrite{{Message: m, collection: collection, own: true}}})
	return err
}

func (s *Store) removeOwn(ctx context.Context, collection, id string) error {
	_, err := s.Apply(ctx, &Batch{records: []recordWrite{{Message: Message{ID: id}, collection: collection, own: true, remove: true}}})
	return err
}

// GetOne returns one record, or [ErrNotFound].
func (s *Store) GetOne(ctx context.Context, collection, id string) (Record, error) {
	if err := checkName("ID", id); err != nil {
		return Record{}, err
	}
	for record, err := range s.Get(ctx, collection, func(s *selection) { s.ID = id }) {
		return record, err
	}
	return Record{}, fmt.Errorf("record %q of %q: %w", id, collection, ErrNotFound)
}

// Get yields a collection's records, oldest first. It reads in pages and holds
// no connection between them, so the loop may write. An error ends the loop.
// A damaged record is logged and skipped, so that it hides no others.
func (s *Store) Get(ctx context.Context, collection string, filters ...Filter) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		selected, err := selectRecords(collection, filters)
		if err != nil {
			yield(Record{}, err)
			return
		}
		query := driver.RecordQuery{Selection: selected, Bounds: firstPage(driver.Cursor{})}
		for more := true; more; {
			var next driver.Cursor
			next, more = s.yieldRecords(ctx, query, yield)
			query.Bounds = nextPage(query.Bounds, next)
		}
	}
}

// yieldRecords yields one page, and reports whether to go on to the next.
func (s *Store) yieldRecords(ctx context.Context, query driver.RecordQuery, yield func(Record, error) bool) (next driver.Cursor, more bool) {
	page, err := call(ctx, s, func(ctx context.Context) (driver.RecordPage, error) { return s.driver.Records(ctx, query) })
	if err != nil {
		yield(Record{}, err)
		return next, false
	}
	read := time.Now()
	for _, record := range page.Records {
		m, err := decodeMessage(record.Content)
		if err != nil && query.ID == "" {
			s.log.ErrorContext(ctx, "passing over a record that cannot be read", "collection", query.Collection, "id", record.ID, "error", err)
			continue
		}
		if !record.Expires.IsZero() {
			m.TTL = max(record.Expires.Sub(page.Now)-time.Since(read), time.Microsecond)
		}
		if !yield(Record{Message: m, Expires: record.Expires, Version: record.Version}, err) || err != nil {
			return next, false
		}
	}
	return page.Next, page.More
}

// Count returns the number of a collection's records.
func (s *Store) Count(ctx context.Context, collection string, filters ...Filter) (int, error) {
	selected, err := selectRecords(collection, filters)
	if err != nil {
		return 0, err
	}
	return call(ctx, s, func(ctx context.Context) (int, error) { return s.driver.CountRecords(ctx, selected) })
}

// Collections lists by name the collections that have records, but not the store's own.
// Beyond 100,000 records in the partition, it may estimate the collections of over 10,000. [Store.Count] never does.
func (s *Store) Collections(ctx context.Context) ([]CollectionStats, error) {
	return s.CollectionsOf(ctx, s.partition)
}

// CollectionsOf is [Store.Collections] for any partition of the database, or [ErrNotFound].
func (s *Store) CollectionsOf(ctx context.Context, partition Partition) ([]CollectionStats, error) {
	if err := checkPartition(partition); err != nil {
		return nil, err
	}
	all, err := call(ctx, s, func(ctx context.Context) ([]CollectionStats, error) { return s.driver.Collections(ctx, partition) })
	return slices.DeleteFunc(all, func(c CollectionStats) bool { return strings.HasPrefix(c.Name, driver.OwnCollections) }), err
}

// Clear deletes a collection's records and returns their number. It works in
// steps: after an error, some may be gone.
func (s *Store) Clear(ctx context.Context, collection string, filters ...Filter) (int, error) {
	selected, err := selectRecords(collection, filters)
	if err := cmp.Or(err, checkUsersCollection(collection)); err != nil {
		return 0, err
	}
	total, err := inSteps(ctx, s, func(ctx context.Context, records driver.Selection, step driver.Step) (driver.StepResult, error) {
		result, err := s.driver.Clear(ctx, records, step)
		// Records come in the order of their cursors, so those past Below were set since the call.
		result.More = result.More && (result.Below == 0 || result.Next.Key < result.Below)
		return result, err
	}, selected, stepBounds{})
	return total.count, err
}

func checkCollection(name string) error { return checkName("collection name", name) }

// checkUsersCollection refuses a write to one of the store's own collections.
func checkUsersCollection(name string) error {
	if strings.HasPrefix(name, driver.OwnCollections) {
		return invalid("the collection %q begins with %q, which is kept for the store's own", name, driver.OwnCollections)
	}
	return checkCollection(name)
}

func selectRecords(collection string, filters []Filter) (driver.Selection, error) {
	selected := selection{Selection: driver.Selection{Collection: collection}}
	for _, filter := range filters {
		filter(&selected)
	}
	return selected.Selection, cmp.Or(selected.err, checkCollection(collection), checkText("topic", *cmp.Or(selected.Topic, new(string))))
}
