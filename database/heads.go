package database

import (
	"context"
	"slices"
	"time"

	"github.com/restante-mq/restante/database/internal/span"
	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/storage/driver"
)

// leaseHorizon is how far ahead a poll of a surveyed queue looks for the end of a lease. Beyond
// that the lane is full of the leases that have just been settled.
const leaseHorizon = time.Second

func (d *sqlDriver) Heads(ctx context.Context, queues []string) ([]driver.Head, error) {
	return resultWithKeys(ctx, d, func(s scope) ([]driver.Head, error) {
		if queues == nil {
			return s.allHeads(ctx)
		}
		return s.namedHeads(ctx, each(queues, nameBytes))
	})
}

func nameBytes(name string) []byte { return []byte(name) }

func (s scope) namedHeads(ctx context.Context, names [][]byte) (heads []driver.Head, _ error) {
	find := mappings.FindHeads{Partition: s.partition, Names: names}
	if err := s.read(ctx, &find); err != nil {
		return nil, err
	}
	if err := s.findSurveyedHeads(ctx, find.Rows); err != nil {
		return nil, err
	}
	for _, row := range find.Rows {
		queue := string(row.Name)
		if row.Ready != mappings.NoPlace || row.Owed != mappings.NoPlace { // a hand-over that is owed needs a claim too
			heads = append(heads, driver.Head{Queue: queue, Lane: driver.Ready})
		}
		if row.Delayed != mappings.NoPlace {
			heads = append(heads, driver.Head{Queue: queue, Lane: driver.Delayed, In: durationOf(row.Delayed - row.Now)})
		}
		if row.InFlight != mappings.NoPlace {
			heads = append(heads, driver.Head{Queue: queue, Lane: driver.InFlight, In: durationOf(row.InFlight - row.Now)})
		}
	}
	return heads, nil
}

// findSurveyedHeads fills in the places that FindHeads has left out.
func (s scope) findSurveyedHeads(ctx context.Context, rows []mappings.Heads) error {
	for i := range rows {
		if rows[i].Surveyed != 0 {
			if err := s.findInSpans(ctx, &rows[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s scope) findInSpans(ctx context.Context, row *mappings.Heads) error {
	read := mappings.ReadSpans{Partition: s.partition, Queue: row.Surveyed}
	if s.canSurvey() {
		if err := s.read(ctx, &read); err != nil {
			return err
		}
	}
	spans, horizon := spansOf(read.Rows), row.Now+leaseHorizon.Microseconds()
	first := func(lane driver.Lane, within span.Set) *mappings.ListPlaces {
		return s.listPlaces(row.Surveyed, lane, within, 1)
	}
	ready, delayed, owed := first(driver.Ready, spans), first(driver.Delayed, spans), first(laneOwed, spans)
	inFlight := first(driver.InFlight, spans.Between(span.Start, horizon))
	if err := s.listAlone(ctx, row.Surveyed, ready, delayed, owed, inFlight); err != nil {
		return err
	}
	row.Ready, row.Delayed, row.Owed, row.InFlight = placeIn(ready), placeIn(delayed), placeIn(owed), placeIn(inFlight)
	inVain := func(list *mappings.ListPlaces) bool { return len(list.Spans) > 0 && len(list.Rows) == 0 }
	if slices.ContainsFunc([]*mappings.ListPlaces{ready, delayed, owed, inFlight}, inVain) {
		s.noteSpans(row.Surveyed, read.Rows, guessFrom(read.Rows))
	}
	if later := spans.In(driver.InFlight).Between(horizon, span.End); row.InFlight == mappings.NoPlace && len(later) > 0 {
		row.InFlight = later.First()
	}
	return nil
}

func placeIn(list *mappings.ListPlaces) int64 {
	if len(list.Rows) == 0 {
		return mappings.NoPlace
	}
	return list.Rows[0].ID
}

// allHeads skips through the index, unless that would lead through a surveyed queue's dead rows.
func (s scope) allHeads(ctx context.Context) ([]driver.Head, error) {
	surveyed := mappings.ListSurveyed{Partition: s.partition}
	if s.canSurvey() && !s.surveyor.sawNone.Load() {
		if err := s.read(ctx, &surveyed); err != nil {
			return nil, err
		}
		if len(surveyed.Rows) > 0 {
			queues, err := existingQueues(ctx, s.read, s.partition)
			if err != nil {
				return nil, err
			}
			return s.namedHeads(ctx, each(queues, func(queue mappings.Queue) []byte { return queue.Name }))
		}
	}
	list := mappings.ListHeads{Partition: s.partition}
	commands := append(s.refreshStatistics(), &list)
	if s.canSurvey() {
		commands = append(commands, &surveyed)
	}
	err := s.read(ctx, commands...)
	s.surveyor.sawNone.Store(err == nil && len(surveyed.Rows) == 0)
	var heads []driver.Head
	ready := map[string]bool{}
	for _, row := range list.Rows {
		switch queue, lane := string(row.Name), driver.Lane(row.Lane); {
		case row.Paused != 0:
		case lane == driver.Delayed || lane == driver.InFlight:
			heads = append(heads, driver.Head{Queue: queue, Lane: lane, In: durationOf(row.Place - row.Now)})
		case (lane == driver.Ready || lane == laneOwed) && !ready[queue]:
			heads, ready[queue] = append(heads, driver.Head{Queue: queue, Lane: driver.Ready}), true
		}
	}
	return heads, err
}

// refreshStatistics returns the command that keeps the plan of ListHeads good, once a second at most.
func (d *sqlDriver) refreshStatistics() []mappings.Command {
	now := time.Now().Unix()
	last := d.refreshed.Swap(now)
	if last == now {
		return nil
	}
	return []mappings.Command{&mappings.RefreshStatistics{Schema: d.tableSchema}}
}
