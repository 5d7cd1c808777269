package database

import (
	"context"
	"errors"
	"time"

	"github.com/restante-mq/restante/database/internal/span"
	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/storage/driver"
)

// MariaDB sees that a range has ended only at the next live entry, however many dead ones come first. So a look at a
// surveyed queue puts a row just past each of its spans, and removes those stops again before anyone else can see them.

// stopsAfter returns a stop for each span.
func stopsAfter(spans span.Set) []mappings.Stop {
	return each(spans, func(s mappings.Span) mappings.Stop { return mappings.Stop{Lane: s.Lane, Place: s.Last + 1} })
}

// headStops returns those for LockReady and ReadQueue. One that has come due meanwhile only costs a look for more.
func headStops(spans span.Set) []mappings.Stop {
	const soon = 100_000
	stops := append(stopsAfter(spans.In(driver.Ready)),
		mappings.Stop{Lane: int(driver.Delayed), Place: soon, FromNow: 1}, mappings.Stop{Lane: int(driver.InFlight), Place: soon, FromNow: 1})
	if len(spans.In(laneOwed)) > 0 {
		stops = append(stops, stopsAfter(span.Whole(laneOwed))...)
	}
	return stops
}

// inFlightStops returns those for ListInFlight, which reads the in-flight lane backwards.
func inFlightStops(spans span.Set) []mappings.Stop {
	stops := stopsAfter(spans.In(driver.Ready))
	for _, s := range spans.In(driver.InFlight) {
		stops = append(stops, mappings.Stop{Lane: s.Lane, Place: s.First - 1})
	}
	return stops
}

// addLook queues commands that read a queue, with stops if it is surveyed and the dialect needs them.
func (tx *transaction) addLook(queue queueRef, stops []mappings.Stop, commands ...mappings.Command) {
	if !tx.spec.OverrunsRanges || !tx.isSurveyed(queue) {
		tx.add(commands...)
		return
	}
	// The keys fall with time, so that a stop comes before the dead ones in its place.
	first := -time.Now().UnixMicro() << 11
	keys := make([]int64, len(stops))
	for i := range stops {
		keys[i] = first - int64(i)
		stops[i].Key = keys[i]
	}
	tx.add(&mappings.InsertStops{Partition: tx.partition, Queue: queue.key, Stops: stops})
	tx.add(commands...)
	tx.add(&mappings.DeleteDeliveries{Keys: keys})
}

// errLooked rolls back a transaction that has written only stops.
var errLooked = errors.New("the look is over")

// listAlone runs lists of a surveyed queue's places outside any commit.
func (s scope) listAlone(ctx context.Context, queue int64, lists ...*mappings.ListPlaces) error {
	commands := each(lists, func(list *mappings.ListPlaces) mappings.Command { return list })
	if !s.spec.OverrunsRanges || s.config.ReadOnly {
		return s.read(ctx, commands...)
	}
	err := s.retry(ctx, 0, func(tx *transaction) error {
		reset(commands)
		if err := tx.list(ctx, queue, lists); err != nil {
			return err
		}
		return errLooked
	})
	if errors.Is(err, errLooked) {
		return nil
	}
	return err
}

// list runs lists of a surveyed queue's places.
func (tx *transaction) list(ctx context.Context, queue int64, lists []*mappings.ListPlaces) error {
	var stops []mappings.Stop
	commands := each(lists, func(list *mappings.ListPlaces) mappings.Command {
		stops = append(stops, stopsAfter(list.Spans)...)
		return list
	})
	tx.addLook(queueRef{key: queue, surveyed: true}, stops, commands...)
	return tx.run(ctx)
}
