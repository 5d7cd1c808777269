package delivery

import (
	"time"

	"github.com/restante-mq/restante/storage"
)

// queue is where consumers meet messages. It has two sources: the store's queue of its name,
// and a backlog in memory. Each of a topic's subscribers has a queue to itself.
type queue struct {
	broker *Broker
	// name is the store's, and empty for a live subscriber.
	name string
	// subscriber is true for a topic's subscriber, live or durable.
	subscriber bool
	filter     filter
	// owner, unless nil, is for the consumer of a durable subscription.
	owner    *ownerCheck
	policies policyCache
	// from, unless zero, is the destination that a queue without a name stands for.
	from Destination
	// noLocal, unless empty, is the ID of the session whose messages it skips.
	noLocal string
	// listing is set for a browser and for dead letters, dead for the latter, and copier for a temporary topic's subscriber.
	listing *listing
	dead    *deadLetters
	copier  *copier
	// paused is the store's setting as it was last read. It holds back the messages in memory.
	paused bool
	// offered is [routes.clock] when it was last offered to the wildcard consumers.
	offered uint64

	consumers map[*Consumer]struct{}
	// localConsumers counts those whose handlers run in this process.
	localConsumers int
	// waitList has the consumers that last found it empty. The others have it among their [Consumer.candidates].
	waitList []*Consumer
	// exclusive, unless nil, is the only consumer that gets its messages. Those that have asked meanwhile are in standby.
	exclusive *Consumer
	standby   []*Consumer
	// inFlight counts the messages that consumers have taken, until they are settled or returned.
	inFlight int
	// reader is nil unless the store's queue is being consumed.
	reader *storeReader

	ready deliveryHeap
	seq   uint64
	// readyBytes is the footprint of ready. bytes includes those from memory that are in flight.
	readyBytes, bytes int64
	// mayExpire is false if nothing in ready has a TTL.
	mayExpire bool
	spill     spill

	// lastProgress is when a consumer last took a message, or had none to take.
	lastProgress time.Time
}

// queueLocked returns the queue of that name, and creates it if need be. Before it
// unlocks, the caller must use the queue or call [queue.removeIfUnusedLocked].
func (b *Broker) queueLocked(name string) *queue {
	q := b.named[name]
	if q == nil {
		q = b.newQueueLocked(name)
		b.named[name] = q
		for c := range b.wildcards {
			if c.coversLocked(name) {
				c.attachLocked(q)
			}
		}
	}
	return q
}

// offerToWildcardsLocked attaches a queue to the wildcard consumers that cover it.
func (b *Broker) offerToWildcardsLocked(name string) {
	if len(b.wildcards) == 0 {
		return
	}
	q := b.queueLocked(name)
	q.offered = b.routes.clock
	q.removeIfUnusedLocked()
}

func (b *Broker) newQueueLocked(name string) *queue {
	q := &queue{
		broker: b, name: name, subscriber: name == "" || isDurable(name),
		consumers: map[*Consumer]struct{}{}, lastProgress: time.Now(),
	}
	b.queues[q] = struct{}{}
	return q
}

// isLive reports whether it is a live subscriber's, which has nothing in the store.
func (q *queue) isLive() bool { return q.name == "" }

func (q *queue) hasLocked(c *Consumer) bool {
	_, has := q.consumers[c]
	return has
}

// wakeSourcesLocked has the spill or the listing do any work that it has.
func (q *queue) wakeSourcesLocked() {
	q.wakeSpillLocked()
	q.wakeListingLocked()
}

// peekLocked returns the next message of each source that has one without waiting.
func (q *queue) peekLocked() (stored *storage.Delivery, inMemory *memoryDelivery) {
	for len(q.ready) > 0 && q.mayExpire && q.ready[0].expired(time.Now()) {
		q.freeLocked(q.popLocked())
	}
	if len(q.ready) > 0 && !q.paused {
		inMemory = q.ready[0]
	}
	return q.peekStoredLocked(), inMemory
}

// takeLocked returns the next message, or nil. Either way it has the sources read more.
func (q *queue) takeLocked() *Received {
	stored, inMemory := q.peekLocked()
	defer q.wakeSpillLocked()
	if stored == nil {
		q.fetchLocked()
	}
	if stored == nil && inMemory == nil {
		return nil
	}
	q.inFlight++
	q.lastProgress = time.Now()
	if stored == nil || inMemory != nil && precedes(&inMemory.Message, &stored.Message) {
		return q.receivedFromMemoryLocked(q.popLocked())
	}
	q.swapReadAheadLocked(nil)
	if largeSize(stored) > 0 {
		q.broker.unthrottleLocked(1)
	}
	return q.receivedFromStore(stored)
}

func precedes(a, b *storage.Message) bool {
	if a.Priority != b.Priority {
		return a.Priority.Level() > b.Priority.Level()
	}
	return a.Timestamp.Before(b.Timestamp)
}

// dispatchLocked offers messages to the wait list, in order. Unless it takes
// turns, a consumer that is not in a receive will look when it is.
func (q *queue) dispatchLocked() {
	for len(q.waitList) > 0 {
		if stored, inMemory := q.peekLocked(); stored == nil && inMemory == nil {
			q.fetchLocked()
			break
		}
		c := q.waitList[0]
		q.waitList[0], q.waitList = nil, q.waitList[1:]
		switch {
		case q.standsByLocked(c):
		case c.takesTurnsLocked(q):
			q.waitList = append(q.waitList, c)
			c.assignLocked(q)
		default:
			c.candidates = append(c.candidates, q)
			c.serveLocked()
		}
	}
	q.wakeSourcesLocked()
}

// settledLocked counts off messages that are no longer in flight, wherever they have gone.
func (q *queue) settledLocked(count int) {
	q.inFlight -= count
	q.dispatchLocked()
	q.removeIfUnusedLocked()
}

// removeIfUnusedLocked closes the reader of a queue without consumers, and forgets the queue if it is empty too.
func (q *queue) removeIfUnusedLocked() {
	if len(q.consumers) > 0 || q.inFlight > 0 {
		return
	}
	b := q.broker
	if q.reader != nil && q.reader.pauses == 0 {
		q.closeReaderLocked()
	}
	if q.reader == nil && len(q.ready) == 0 && q.spill.tempQueue == "" {
		delete(b.queues, q)
		if b.named[q.name] == q {
			delete(b.named, q.name)
		}
	}
}

// warnUnreturned logs a failure to return messages to the store.
func (q *queue) warnUnreturned(err error) { q.broker.warn(cannotReturn, err, "queue", q.name) }
