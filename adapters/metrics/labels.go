package metrics

import (
	"maps"
	"slices"

	"github.com/restante-mq/restante/adapters/internal/statscache"
	"github.com/restante-mq/restante/storage"
)

// byLabel sums the queues under their labels. A queue keeps its label while it exists, so that no counter falls.
func (c *collector) byLabel(stats []storage.QueueStats) (map[string]*queue, storage.Activity) {
	c.mu.Lock()
	defer c.mu.Unlock()
	activity := c.store.Activity() // under the lock, so that each is newer than the last seen
	c.freeLabels(stats, activity.Queues)
	queues := map[string]*queue{}
	find := func(name string) *queue {
		if len(c.labelled) < c.maxQueues && name != "" && name != otherLabel {
			c.labelled[name] = true
		}
		if !c.labelled[name] {
			name = otherLabel
		}
		if queues[name] == nil {
			queues[name] = &queue{}
		}
		return queues[name]
	}
	for _, name := range slices.Sorted(maps.Keys(activity.Queues)) {
		find(name).QueueActivity = activity.Queues[name]
	}
	for _, s := range stats {
		// Save the labels for the queues in use.
		if s.Bytes == 0 && s.Expired == 0 && !s.Paused && !c.labelled[s.Name] && len(stats) > c.maxQueues {
			continue
		}
		q := find(s.Name)
		q.QueueStats = statscache.Sum(q.QueueStats, s)
		if s.Paused {
			q.paused++
		}
	}
	c.countOther(activity.Queues)
	if c.other != (storage.QueueActivity{}) || queues[otherLabel] != nil {
		find(otherLabel).QueueActivity = c.other
	}
	return queues, activity
}

// freeLabels takes back those of the queues that have been removed.
func (c *collector) freeLabels(stats []storage.QueueStats, activity map[string]storage.QueueActivity) {
	kept := map[string]bool{}
	for _, s := range stats {
		kept[s.Name] = true
	}
	maps.DeleteFunc(c.labelled, func(name string, _ bool) bool {
		_, active := activity[name]
		return !active && !kept[name]
	})
}

// countOther adds to "(other)" what has happened since the last scrape outside the labelled queues.
// A plain sum would fall when a queue gets a label, and count a removed queue's work a second time.
func (c *collector) countOther(activity map[string]storage.QueueActivity) {
	for _, then := range c.seen {
		c.other = plus(c.other, -1, then)
	}
	for name, now := range activity {
		if !c.labelled[name] {
			c.other = plus(c.other, 1, now)
			continue
		}
		// If a count has fallen, the queue is a new one of the same name, and all its work is new.
		if rise := plus(now, -1, c.seen[name]); min(rise.Sent, rise.Acked, rise.Redelivered, rise.DeadLettered) >= 0 {
			c.other = plus(c.other, 1, c.seen[name])
		}
	}
	c.seen = activity
}

func plus(a storage.QueueActivity, times int64, b storage.QueueActivity) storage.QueueActivity {
	return storage.QueueActivity{
		Sent: a.Sent + times*b.Sent, Acked: a.Acked + times*b.Acked,
		Redelivered: a.Redelivered + times*b.Redelivered, DeadLettered: a.DeadLettered + times*b.DeadLettered,
	}
}

func (c *collector) collectionsByLabel(collections []storage.CollectionStats) map[string]storage.CollectionStats {
	sums := map[string]storage.CollectionStats{}
	for i, collection := range collections {
		label := collection.Name
		if i >= c.maxQueues {
			label = otherLabel
		}
		sums[label] = statscache.SumRecords(sums[label], collection)
	}
	return sums
}
