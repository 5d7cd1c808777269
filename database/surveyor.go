package database

import (
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/restante-mq/restante/database/internal/span"
	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/storage/driver"
)

const (
	// probeAfter is how long a queue's looks take in all before one is timed, as a multiple of the dialect's SlowLook.
	probeAfter = 250
	// A claim asks for a survey once that many deliveries have arrived since the last, or that is this old,
	// as a multiple of SlowLook.
	surveyAfter, surveyAge = 128, 500
	// guessLife is how long a claim's spans are a good guess for the next.
	guessLife = time.Second
	// surveyRest is the pause after a survey, as a multiple of the time that it took, up to longestRest.
	surveyRest, longestRest = 4, 100 * time.Millisecond
	// startRest is that after a start that has failed, since all writes have waited with it.
	startRest = 100
	// roundEvery is the least time between two rounds, and roundRest that as a multiple of the time that one takes.
	roundEvery, roundRest = 10 * time.Second, 100
)

// surveyor starts and makes surveys in the background, when claims ask for them.
type surveyor struct {
	stop func()
	wake async.Signal
	// sawNone is true if the last poll of all queues found none surveyed.
	sawNone atomic.Bool

	mu sync.Mutex
	// looking has the time that has gone into looks at queues that are not surveyed.
	looking map[int64]time.Duration
	guesses map[int64]guess
	// wanted has the queues that await a survey (true), or the timing of a look (false).
	wanted map[int64]bool
}

type guess struct {
	spans span.Set
	made  time.Time
}

func (d *sqlDriver) startSurveyor(ctx context.Context) {
	v := &d.surveyor
	v.stop, v.wake = func() {}, async.NewSignal()
	v.looking, v.guesses, v.wanted = map[int64]time.Duration{}, map[int64]guess{}, map[int64]bool{}
	if d.spec.SlowLook != 0 && !d.config.ReadOnly {
		v.stop = async.Background(ctx, d.runSurveyor)
	}
}

// noteLook counts the time of a look at a queue that is not surveyed.
func (s scope) noteLook(queue int64, took time.Duration) {
	if !s.canSurvey() {
		return
	}
	v := &s.surveyor
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.looking) >= cacheGeneration {
		clear(v.looking)
	}
	if v.looking[queue] += took; v.looking[queue] >= probeAfter*s.spec.SlowLook {
		delete(v.looking, queue)
		v.wanted[queue] = false
		v.wake.Send()
	}
}

// noteSpans keeps the guess for a queue's next claim, and asks for a survey if one is due.
func (s scope) noteSpans(queue int64, rows []mappings.SurveyedSpan, next span.Set) {
	arrived := 0
	for _, row := range rows {
		arrived += row.Total
	}
	v := &s.surveyor
	v.mu.Lock()
	defer v.mu.Unlock()
	v.guesses[queue] = guess{spans: next, made: time.Now()}
	if len(rows) == 0 || arrived >= surveyAfter || durationOf(rows[0].Now-rows[0].Surveyed).Abs() >= surveyAge*s.spec.SlowLook {
		v.wanted[queue] = true
		v.wake.Send()
	}
}

// guess returns nil if it has no good one.
func (v *surveyor) guess(queue int64) span.Set {
	v.mu.Lock()
	defer v.mu.Unlock()
	if g := v.guesses[queue]; time.Since(g.made) < guessLife {
		return g.spans
	}
	return nil
}

func (v *surveyor) takeWanted() map[int64]bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	wanted := v.wanted
	v.wanted = map[int64]bool{}
	maps.DeleteFunc(v.guesses, func(_ int64, g guess) bool { return time.Since(g.made) >= guessLife })
	return wanted
}

func (d *sqlDriver) runSurveyor(ctx context.Context) {
	var nextStart time.Time
	round := time.NewTimer(roundEvery)
	defer round.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-d.surveyor.wake:
		case <-round.C:
			started := time.Now()
			d.logSurvey(ctx, d.makeRound(ctx))
			round.Reset(min(max(roundEvery, roundRest*time.Since(started)), lastReview))
		}
		for queue, surveyed := range d.surveyor.takeWanted() {
			began, err := time.Now(), error(nil)
			if !surveyed && began.After(nextStart) {
				if surveyed, err = d.startSurveys(ctx, queue); surveyed && err != nil {
					nextStart = time.Now().Add(min(startRest*time.Since(began), lastReview))
				}
			}
			if surveyed && err == nil {
				err = d.survey(ctx, queue)
			}
			d.logSurvey(ctx, err)
			if !async.Sleep(ctx, min(surveyRest*time.Since(began), longestRest, surveyAge*d.spec.SlowLook)) {
				return
			}
		}
	}
}

// makeRound does what no claim asks for: it wants a survey of each surveyed queue, and drops the others' spans.
func (d *sqlDriver) makeRound(ctx context.Context) error {
	surveyed, err := resultWithKeys(ctx, d, func(s scope) ([]mappings.Key, error) {
		list := mappings.ListSurveyed{Partition: s.partition}
		err := s.read(ctx, &list)
		return list.Rows, err
	})
	d.surveyor.mu.Lock()
	for _, queue := range surveyed {
		d.surveyor.wanted[queue.ID] = true
	}
	d.surveyor.mu.Unlock()
	if err != nil {
		return err
	}
	return d.dropIdleSpans(ctx)
}

// logSurvey leaves an outage to the calls that meet it. A survey that fails costs only time.
func (d *sqlDriver) logSurvey(ctx context.Context, err error) {
	switch {
	case err == nil || ctx.Err() != nil:
	case errors.Is(err, driver.ErrBusy) || errors.Is(err, driver.ErrUnavailable):
		d.config.Logger.DebugContext(ctx, "cannot survey a queue now", "error", err)
	default:
		d.config.Logger.WarnContext(ctx, "cannot survey a queue", "error", err)
	}
}
