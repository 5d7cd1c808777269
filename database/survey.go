package database

import (
	"context"
	"slices"
	"time"

	"github.com/restante-mq/restante/database/internal/span"
	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/storage/driver"
)

const (
	// surveyPlaces is how many deliveries of a lane a survey finds. What is behind them keeps its spans.
	surveyPlaces = 200
	// surveySpans bounds the spans of a lane that a survey leaves.
	surveySpans = 24
	// A survey asks whether it is still needed each time that its age has doubled, within these bounds.
	// Asking costs a look at the whole lanes.
	firstReview, lastReview = 10 * time.Second, 30 * time.Minute
	// A start waits for the open writes, which take as long as a look, within these bounds.
	shortestHold, longestHold = 100 * time.Millisecond, 10 * time.Second
)

// startSurveys has a queue surveyed if looks at it are slow. Its first spans are the whole lanes.
func (d *sqlDriver) startSurveys(ctx context.Context, queue int64) (started bool, err error) {
	began := time.Now()
	slow, err := resultWithKeys(ctx, d, func(s scope) (bool, error) { return s.looksAreSlow(ctx, s.read, queue, d.spec.SlowLook) })
	if err != nil || !slow {
		return false, err
	}
	hold := mappings.HoldWrites{Wait: min(shortestHold+2*time.Since(began), longestHold).Microseconds()}
	return true, d.write(ctx, 0, func(tx *transaction) error {
		surveyed := mappings.ListSurveyed{Partition: tx.partition}
		if !tx.canSurvey() {
			return nil
		}
		if err := tx.run(ctx, &hold, &surveyed); err != nil || slices.Contains(surveyed.Rows, mappings.Key{ID: queue}) {
			return err
		}
		tx.add(&mappings.StartSurvey{Partition: tx.partition, Queue: queue})
		tx.addSurveyed(queue, wholeLanes())
		return nil
	})
}

// looksAreSlow times a look at a queue's whole lanes by the server's clock, less the time of a statement that does nothing.
// It looks twice, since the first look may mark entries as dead, or be unlucky.
func (s scope) looksAreSlow(ctx context.Context, run runner, queue int64, limit time.Duration) (bool, error) {
	for range 2 {
		var clock mappings.ReadClock
		state := readQueue(s.partition, queue, wholeLanes())
		ready := s.listPlaces(queue, driver.Ready, wholeLanes(), 1)
		if err := run(ctx, &clock, &clock, ready, &state, &clock); err != nil {
			return false, err
		}
		idle, busy := clock.Rows[1].Now-clock.Rows[0].Now, clock.Rows[2].Now-clock.Rows[1].Now
		if max(busy-3*idle, 0) < limit.Microseconds() {
			return false, nil
		}
	}
	return true, nil
}

func (s scope) listPlaces(queue int64, lane driver.Lane, spans span.Set, limit int) *mappings.ListPlaces {
	return &mappings.ListPlaces{Partition: s.partition, Queue: queue, Lane: int(lane), Spans: spans.In(lane), Limit: limit}
}

// survey narrows the last survey's spans to the deliveries that are still there, and takes in the writers' spans as they are.
// Those may grow until they are taken, and so are narrowed only by the next survey.
func (d *sqlDriver) survey(ctx context.Context, queue int64) error {
	return d.write(ctx, 0, func(tx *transaction) error {
		lock, read := mappings.LockSurvey{Partition: tx.partition, Queue: queue}, mappings.ReadSpans{Partition: tx.partition, Queue: queue}
		if tx.canSurvey() {
			if err := tx.run(ctx, &lock, &read); err != nil {
				return err
			}
		}
		if len(read.Rows) == 0 {
			tx.add(&mappings.StopSurvey{Queue: queue})
			return nil
		}
		if len(lock.Rows) == 0 { // another process is at it
			return nil
		}
		review, needed, err := tx.review(ctx, queue, lock.Rows[0], read.Rows[0].Now)
		if err != nil || !needed {
			tx.add(&mappings.StopSurvey{Queue: queue})
			return err
		}
		spans, err := tx.narrow(ctx, queue, read.Rows, lock.Rows[0].StrictOrder != 0)
		if err != nil {
			return err
		}
		take := mappings.TakeSpans{Queue: queue, Review: review}
		err = tx.run(ctx, &take)
		tx.add(&mappings.DeleteSpans{Spans: take.Rows})
		for _, row := range take.Rows {
			if row.Band >= 0 {
				spans = append(spans, spanOf(row))
			}
		}
		tx.addSurveyed(queue, span.Cover(spans, surveySpans, spanSlack))
		return err
	})
}

// review reports whether the queue still needs surveys, and when to ask next.
func (tx *transaction) review(ctx context.Context, queue int64, survey mappings.Survey, now int64) (next int64, needed bool, err error) {
	if now < survey.Review && survey.Review <= now+lastReview.Microseconds() {
		return survey.Review, true, nil
	}
	next = now + min(max(now-survey.Started, firstReview.Microseconds()), lastReview.Microseconds())
	if survey.Review == 0 {
		return next, true, nil
	}
	needed, err = tx.looksAreSlow(ctx, tx.run, queue, tx.spec.SlowLook/2)
	return next, needed, err
}

// narrow returns spans for the deliveries that are within the last survey's.
func (tx *transaction) narrow(ctx context.Context, queue int64, rows []mappings.SurveyedSpan, strict bool) (spans []mappings.Span, _ error) {
	// While leases are being made, the in-flight lane is full of ended ones, up to a lease's length
	// ahead. Only a strict queue's claims read that far, so the others' surveys stop at the present.
	leasing := !strict && slices.ContainsFunc(rows, func(row mappings.SurveyedSpan) bool {
		return row.Band >= 0 && driver.Lane(row.Lane) == driver.InFlight
	})
	var last []mappings.Span
	for _, row := range rows {
		if row.Band < 0 {
			last = append(last, row.Span)
		}
	}
	old := span.Cover(last, lookSpans, 0)
	var lists []*mappings.ListPlaces
	for _, whole := range wholeLanes() {
		lane := driver.Lane(whole.Lane)
		within := old.In(lane)
		if lane == driver.InFlight && leasing {
			spans = append(spans, within.Between(rows[0].Now+1, span.End)...)
			within = within.Between(span.Start, rows[0].Now)
		}
		if len(within) > 0 {
			lists = append(lists, tx.listPlaces(queue, lane, within, surveyPlaces))
		}
	}
	err := tx.list(ctx, queue, lists)
	for _, list := range lists {
		for _, place := range list.Rows {
			spans = append(spans, mappings.Span{Lane: list.Lane, First: place.ID, Last: place.ID})
		}
		if len(list.Rows) == list.Limit {
			spans = append(spans, span.Set(list.Spans).Between(list.Rows[list.Limit-1].ID, span.End)...)
		}
	}
	return spans, err
}

func (tx *transaction) addSurveyed(queue int64, spans span.Set) {
	rows := make([]mappings.SpanRow, len(spans))
	for i := range spans {
		rows[i] = mappings.SpanRow{Span: spans[i], Queue: queue, Band: -1 - i}
	}
	tx.addSpans(rows)
}
