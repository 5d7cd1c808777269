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
	// lookSpans bounds the spans of a lane that one look is given.
	lookSpans = 64
	// spanSlack is a gap that is quicker to step through than to skip.
	spanSlack = 64
)

// lookInSpans takes claims through a step that looks at their queues within c.spans.
//
// For a surveyed queue those are a guess, from the last claim. The spans are read after the look, in the same round trip.
// If the guess covers them, the look has missed no delivery that is still in its place. Otherwise it is made again.
func (tx *transaction) lookInSpans(ctx context.Context, claims []*claim, look func(*claim, *transaction)) error {
	tx.addMoved()
	if err := tx.guessSpans(ctx, claims); err != nil {
		return err
	}
	checked := func(c *claim, tx *transaction) {
		if c.before.Reset(); c.queue.strict && tx.isSurveyed(c.queue) {
			tx.add(&c.before)
		}
		look(c, tx)
		c.readSpans(tx)
	}
	for try := 1; len(claims) > 0; try++ {
		started := time.Now()
		if err := runSteps(ctx, tx, claims, checked); err != nil {
			return err
		}
		share := time.Since(started) / time.Duration(len(claims))
		var missed []*claim
		for _, c := range claims {
			if !tx.isSurveyed(c.queue) {
				tx.noteLook(c.queue.key, share)
			} else if c.missedSpans(tx, try) {
				missed = append(missed, c)
			}
		}
		claims = missed
	}
	return nil
}

func (s scope) isSurveyed(queue queueRef) bool { return queue.surveyed && s.canSurvey() }

// lastSeen tells whether the last claim found a queue surveyed. Only speed may depend on that.
func (s scope) lastSeen(queue int64) queueRef {
	return queueRef{key: queue, surveyed: s.surveyor.guess(queue) != nil}
}

// guessSpans takes a round trip only for a surveyed queue that has not been claimed lately.
func (tx *transaction) guessSpans(ctx context.Context, claims []*claim) error {
	var unknown []*claim
	for _, c := range claims {
		if !tx.isSurveyed(c.queue) {
			c.spans = wholeLanes()
		} else if c.spans = tx.surveyor.guess(c.queue.key); c.spans == nil {
			c.readSpans(tx)
			unknown = append(unknown, c)
		}
	}
	if len(unknown) == 0 {
		return nil
	}
	err := tx.run(ctx)
	for _, c := range unknown {
		c.spans = guessFrom(c.survey.Rows)
	}
	return err
}

func (c *claim) readSpans(tx *transaction) {
	if tx.isSurveyed(c.queue) {
		c.survey = mappings.ReadSpans{Partition: tx.partition, Queue: c.queue.key}
		tx.add(&c.survey)
	}
}

// missedSpans reports whether the look must be made again, and leaves the spans for whatever comes next.
// Each guess is wider than the last, until it is the whole lanes.
func (c *claim) missedSpans(tx *transaction, try int) bool {
	read, next := spansOf(c.survey.Rows), guessFrom(c.survey.Rows)
	tx.noteSpans(c.queue.key, c.survey.Rows, next)
	// A strict queue must not miss a lease that has been extended meanwhile, whose former span a survey may have dropped.
	overtaken := len(c.before.Rows) > 0 && len(c.survey.Rows) > 0 && c.survey.Rows[0].Surveyed >= c.before.Rows[0].Now
	if c.spans.Covers(read) && !overtaken || c.spans.Covers(wholeLanes()) {
		return false
	}
	c.spans = wholeLanes()
	if limit := lookSpans >> (try - 1); limit > 0 {
		c.spans = span.Cover(next, limit, spanSlack)
	}
	return true
}

// spansOf returns the places where a queue's deliveries may be, given the rows of ReadSpans.
func spansOf(rows []mappings.SurveyedSpan) span.Set {
	if len(rows) == 0 {
		return wholeLanes()
	}
	spans := each(rows, func(row mappings.SurveyedSpan) mappings.Span { return spanOf(row.SpanRow) })
	return span.Cover(slices.DeleteFunc(spans, func(s mappings.Span) bool { return s.Lane < 0 }), lookSpans, 0)
}

// guessFrom adds the places of the leases and delays to come.
func guessFrom(rows []mappings.SurveyedSpan) span.Set {
	spans := spansOf(rows)
	if len(rows) == 0 {
		return spans
	}
	for _, lane := range []driver.Lane{driver.Delayed, driver.InFlight} {
		from := rows[0].Now
		if in := spans.In(lane); len(in) > 0 {
			from = max(from, in[len(in)-1].Last)
		}
		spans = append(spans, mappings.Span{Lane: int(lane), First: from, Last: span.End})
	}
	return span.Cover(spans, lookSpans, spanSlack)
}

// readQueue returns the command that reads a queue's state. Without spans it tells only the policy.
func readQueue(partition, queue int64, spans span.Set) mappings.ReadQueue {
	return mappings.ReadQueue{
		Partition: partition, Queue: queue, OwedTo: span.End,
		DelayedFrom: spans.In(driver.Delayed).First(), InFlightFrom: spans.In(driver.InFlight).First(), OwedFrom: spans.In(laneOwed).First(),
	}
}
