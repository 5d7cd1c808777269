package storage

import (
	"cmp"
	"context"
	"fmt"

	"github.com/restante-mq/restante/storage/driver"
)

// HasQueue reports whether a queue exists, which [Store.Queue] does not show.
func (internalAPI) HasQueue(ctx context.Context, s *Store, name string) (bool, error) {
	_, exists, err := s.storedQueue(ctx, name)
	return exists, err
}

// IsEmpty reports whether a queue has neither a message nor a dead letter, at a cost that does not grow with them.
func (internalAPI) IsEmpty(ctx context.Context, s *Store, queue string) (bool, error) {
	for _, err := range s.browse(ctx, queue, FirstWaiting, FirstBlocked, FirstHandedOut, FirstDelayed, FirstDead) {
		return false, err
	}
	return true, nil
}

// HeldKeyPage is one read of [Store.HeldKeys], which looks at up to count keys in use.
// A cursor is text for a link. The first is empty, and so is the one after the last page.
func (internalAPI) HeldKeyPage(ctx context.Context, s *Store, queue, cursor string, count int) (keys []HeldKey, next string, _ error) {
	bounds, err := boundsAfter(cursor, count)
	if err := cmp.Or(checkQueue(queue), err); err != nil {
		return nil, "", err
	}
	keys, page, err := s.readHeldKeys(ctx, queue, bounds)
	return keys, cursorText(page.Next, page.More), err
}

// RecordPage is one read of [Store.Get], of up to count records. Its cursors are like HeldKeyPage's.
func (internalAPI) RecordPage(ctx context.Context, s *Store, collection, cursor string, count int) (records []Record, next string, _ error) {
	bounds, err := boundsAfter(cursor, count)
	if err := cmp.Or(checkCollection(collection), err); err != nil {
		return nil, "", err
	}
	query := driver.RecordQuery{Selection: driver.Selection{Collection: collection}, Bounds: bounds}
	after, more := s.yieldRecords(ctx, query, func(record Record, failure error) bool {
		records, err = append(records, record), failure
		return true
	})
	if err != nil {
		return nil, "", err
	}
	return records, cursorText(after, more), nil
}

func boundsAfter(cursor string, count int) (driver.Bounds, error) {
	var after driver.Cursor
	_, err := fmt.Sscanf(cmp.Or(cursor, "0.0"), "%d.%d", &after.Place, &after.Key)
	if err != nil || after.Place < 0 || after.Key < 0 {
		return driver.Bounds{}, invalid("%.80q is not a position", cursor)
	}
	return driver.Bounds{After: after, Count: count, Bytes: pageBytes}, nil
}

func cursorText(next driver.Cursor, more bool) string {
	if !more {
		return ""
	}
	return fmt.Sprintf("%d.%d", next.Place, next.Key)
}
