package dashboard

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage"
)

const (
	sampleInterval = 5 * time.Second
	keptSamples    = int(30 * time.Minute / sampleInterval)
	// chartedQueues bounds the memory of a sample. Queues with traffic are kept first, then those with the most messages.
	chartedQueues = 1000
	// everyQueue is the name under which the sums are kept. No queue has it.
	everyQueue = "\x00"
)

// measure is one of the things that are charted.
type measure int

// The first four are rates, and the next two counts. The last two are positive if those counts are estimates.
const (
	sent measure = iota
	acked
	redelivered
	deadLettered
	pending
	dead
	pendingEstimated
	deadEstimated
	measureCount
)

type point [measureCount]float32

// sample has a point for each queue at one time, but for those that are empty and idle.
type sample struct {
	at     time.Time
	points map[string]point
}

// history is the last half hour, oldest first.
type history struct {
	mu      sync.Mutex
	samples []sample
}

func (h *history) add(s sample) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.samples = append(h.samples[max(0, len(h.samples)+1-keptSamples):], s)
}

// all returns the samples. They are never changed, so reading them needs no lock.
func (h *history) all() []sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.samples
}

func (d *dashboard) sampleRegularly(ctx context.Context) {
	ticker := time.NewTicker(sampleInterval)
	defer ticker.Stop()
	before, since := d.store.Activity(), time.Now()
	for {
		limited, cancel := context.WithTimeout(ctx, sampleInterval/2)
		get := d.queueCounts.Get
		if maps.Equal(before.Queues, d.store.Activity().Queues) {
			get = d.queueCounts.Sample
		}
		count := get(limited)
		cancel()
		activity, now := d.store.Activity(), time.Now()
		if !count.At.IsZero() {
			d.history.add(sample{now, pointsOf(count.Value, before.Queues, activity.Queues, max(now.Sub(since), sampleInterval/2))})
		}
		before, since = activity, now
		async.Wait(ctx, ticker.C)
		if ctx.Err() != nil || errors.Is(count.Err, storage.ErrClosed) {
			return
		}
	}
}

func pointsOf(stats []storage.QueueStats, before, after map[string]storage.QueueActivity, elapsed time.Duration) map[string]point {
	points := map[string]point{}
	add := func(queue string, m measure, value float32) {
		for _, name := range []string{everyQueue, queue} {
			if p, known := points[name]; value != 0 && (known || len(points) <= chartedQueues) {
				p[m] += value
				points[name] = p
			}
		}
	}
	seconds := float32(elapsed.Seconds())
	for name, now := range after {
		then := before[name]
		add(name, sent, float32(now.Sent-then.Sent)/seconds)
		add(name, acked, float32(now.Acked-then.Acked)/seconds)
		add(name, redelivered, float32(now.Redelivered-then.Redelivered)/seconds)
		add(name, deadLettered, float32(now.DeadLettered-then.DeadLettered)/seconds)
	}
	longest := make([]*storage.QueueStats, len(stats))
	for i := range stats {
		longest[i] = &stats[i]
	}
	slices.SortFunc(longest, func(a, b *storage.QueueStats) int { return b.Ready + b.Dead - a.Ready - a.Dead })
	for _, q := range longest {
		add(q.Name, pending, float32(q.Ready+q.Leased+q.Delayed))
		add(q.Name, dead, float32(q.Dead))
		if e := q.Estimated; e.Ready || e.Leased || e.Delayed {
			add(q.Name, pendingEstimated, 1)
		}
		if q.Estimated.Dead {
			add(q.Name, deadEstimated, 1)
		}
	}
	return points
}

// recentMeans has each queue's means over the last minute.
func recentMeans(samples []sample) map[string]point {
	samples = samples[max(0, len(samples)-int(time.Minute/sampleInterval)):]
	means := map[string]point{}
	for _, s := range samples {
		for queue, p := range s.points {
			mean := means[queue]
			for m, value := range p {
				mean[m] += value / float32(len(samples))
			}
			means[queue] = mean
		}
	}
	return means
}
