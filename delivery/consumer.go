package delivery

import (
	"cmp"
	"container/list"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/restante-mq/restante/storage"
)

// Consumer reads a destination for a session. It is safe for concurrent use.
type Consumer struct {
	session *Session
	broker  *Broker
	from    Destination
	options ConsumerOptions
	filter  filter
	// fed is true if the broker's feed counts it as a subscriber.
	fed bool
	// number orders the broker's consumers by age.
	number uint64
	// subscription, unless nil, keeps its queue subscribed to a virtual topic.
	subscription *storage.Maintenance
	// virtualQueues are those of virtual topics that a consumer of many queues may read: see [Broker.permitVirtualLocked].
	virtualQueues map[string]bool

	queues []*queue
	// candidates are the queues that may have a message for it. It is on the wait list of each other one.
	candidates []*queue
	// handsOver are the queues that it had to itself when it ended.
	handsOver []*queue
	// assigned are the held messages that it has got in its turns, and no receiver has had yet.
	assigned      []*Received
	assignedBytes int64
	// receivers wait for a message. A closed channel means that the consumer has ended.
	receivers []chan *Received
	// held has each *Received that is neither settled nor in a transaction, oldest first.
	held list.List
	byID map[string][]*Received
	// taken counts all the messages that it has had.
	taken uint64
	// err, unless nil, is why it has ended.
	err error
	// closed is made when closing begins, and closed when that is done.
	closed chan struct{}
}

// Consumer starts reading a destination, after the session's earlier sends. It must be closed.
func (s *Session) Consumer(ctx context.Context, from Destination, options ConsumerOptions) (*Consumer, error) {
	options, err := options.resolve(from)
	if err == nil {
		err = cmp.Or(s.checkOwnsTemporary(from), s.options.User.checkReceive(from))
	}
	if err != nil {
		return nil, err
	}
	return s.uncheckedConsumer(ctx, from, options)
}

func (s *Session) uncheckedConsumer(ctx context.Context, from Destination, options ConsumerOptions) (*Consumer, error) {
	b := s.broker
	filter, err := newFilter(from, options)
	if err == nil {
		err = s.pipeline.do(ctx, &request{})
	}
	if err == nil && options.Durable != "" {
		err = b.subscribe(ctx, options.Durable, from.name, filter.selector.String(), &s.options.User)
	}
	if err != nil {
		return nil, err
	}
	c := &Consumer{session: s, broker: b, from: from, options: options, filter: filter, byID: map[string][]*Received{}}
	var browser *listing
	switch {
	case options.Browse:
		browser, err = c.newBrowser(ctx)
	case from.IsTopic():
		err = c.joinFeed(ctx)
	default:
		c.subscription, err = b.subscribeVirtual(ctx, from)
	}
	if err == nil {
		err = c.start(browser)
	}
	if err == nil && !options.Browse {
		err = c.watchDeadLetters(ctx)
	}
	switch {
	case err != nil, options.Browse:
	case from.manyQueues():
		err = b.readQueues(ctx)
	case options.Durable != "":
		b.readPause(ctx, durablePrefix+options.Durable)
	case !from.IsTopic() && from.name != scheduledQueue:
		b.readPause(ctx, from.name)
	}
	if err == nil {
		err = c.recheck() // a [Broker.Recheck] may have come before it started
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Consumer) start(browser *listing) error {
	b := c.broker
	b.mu.Lock()
	defer b.mu.Unlock()
	if c.session.closed {
		return errClosed("session")
	}
	b.consumersStarted++
	c.number, c.session.consumers[c] = b.consumersStarted, struct{}{}
	switch {
	case browser != nil:
		q := b.newQueueLocked("")
		q.from, q.listing = c.from, browser
		c.attachLocked(q)
	case c.from.isTemporaryTopic():
		c.subscribeTemporaryLocked()
	case c.from.IsTopic():
		c.subscribeLocked()
	case c.from.manyQueues():
		b.wildcards[c] = struct{}{}
		for name, q := range b.named {
			if c.coversLocked(name) {
				c.attachLocked(q)
			}
		}
	default:
		c.attachLocked(b.queueLocked(c.from.name))
	}
	return c.err
}

// subscribeLocked joins and replays without unlocking, so nothing is missed or doubled.
func (c *Consumer) subscribeLocked() {
	b := c.broker
	var q *queue
	if c.options.Durable != "" {
		q = b.queueLocked(durablePrefix + c.options.Durable)
		q.owner = ownerCheckFor(c.options.Durable, &c.session.options.User)
	} else {
		q = b.newQueueLocked("")
	}
	q.filter, q.lastProgress = c.filter, time.Now()
	if c.options.NoLocal {
		q.noLocal = c.session.id
	}
	b.subscribers.Add(c.from.name, q)
	c.attachLocked(q)
	if c.options.Retroactive && c.err == nil {
		b.history.replay(c.from.name, c.filter.selector, time.Now(), q.putLocked)
	}
}

func (c *Consumer) attachLocked(q *queue) {
	if c.err != nil {
		return
	}
	q.consumers[c] = struct{}{}
	if !c.session.forwards {
		q.localConsumers++
	}
	if c.options.Exclusive && q.exclusive == nil && !q.subscriber {
		q.exclusive = c
	}
	c.queues, c.candidates = append(c.queues, q), append(c.candidates, q)
	if err := q.openReaderLocked(); err != nil {
		c.endLocked(err)
	}
	c.serveLocked()
	c.broker.roomChangedLocked()
}

// nextLocked returns the next message, which the consumer then holds. It unlocks while it waits.
func (c *Consumer) nextLocked(ctx context.Context) (*Received, error) {
	if err := cmp.Or(ctx.Err(), c.err); err != nil {
		return nil, err
	}
	c.joinTurnsLocked()
	r := c.takeLocked()
	if r != nil {
		return r, nil
	}
	receiver := make(chan *Received, 1)
	c.receivers = append(c.receivers, receiver)
	c.broker.mu.Unlock()
	select {
	case r = <-receiver:
		c.broker.mu.Lock()
	case <-ctx.Done():
		c.broker.mu.Lock()
		if i := slices.Index(c.receivers, receiver); i >= 0 {
			c.receivers = slices.Delete(c.receivers, i, i+1)
			return nil, ctx.Err()
		}
		r = <-receiver // it was served or closed meanwhile, so this does not wait
	}
	if r == nil {
		return nil, c.err
	}
	return r, nil
}

// serveLocked gives messages to the waiting receivers, while there are any.
func (c *Consumer) serveLocked() {
	c.joinTurnsLocked()
	for len(c.receivers) > 0 {
		if !c.answerLocked(c.takeLocked()) {
			return
		}
	}
}

// answerLocked gives a message to the first receiver, and reports whether there was a message.
func (c *Consumer) answerLocked(r *Received) bool {
	if r != nil {
		c.receivers[0] <- r
		c.receivers = slices.Delete(c.receivers, 0, 1)
	}
	return r != nil
}

// takeLocked takes a message that it has been assigned, or one from its queues in rotation, or returns nil.
func (c *Consumer) takeLocked() *Received {
	if r := c.nextAssignedLocked(); r != nil {
		return r
	}
	for len(c.candidates) > 0 && c.held.Len() < c.options.Prefetch && c.session.mayTakeLocked() {
		q := c.candidates[0]
		if q.standsByLocked(c) {
			c.candidates = c.candidates[1:]
			continue
		}
		r := c.takeFromLocked(q)
		if r == nil {
			c.candidates, q.waitList = c.candidates[1:], append(q.waitList, c)
			q.wakeListingLocked()
			continue
		}
		if len(c.candidates) > 1 {
			c.candidates = append(c.candidates[1:], q)
		}
		c.session.sendingLocked(r)
		return r
	}
	return nil
}

// takeFromLocked returns a queue's next message, which the consumer then holds, or nil.
func (c *Consumer) takeFromLocked(q *queue) *Received {
	r := q.takeLocked()
	if r == nil {
		return nil
	}
	if q.dead != nil {
		r.From = c.deadLetterName(q.dead.source)
	}
	c.taken++
	r.consumer, r.seq = c, c.taken
	r.holdLocked()
	c.session.tookLocked(r)
	return r
}

// Find returns the oldest message with that ID that the consumer has handed out
// and still holds, or nil. It is for protocols that acknowledge by ID.
func (c *Consumer) Find(id string) *Received {
	c.broker.mu.Lock()
	defer c.broker.mu.Unlock()
	if found := c.byID[id]; len(found) > 0 && found[0].handedOut {
		return found[0]
	}
	return nil
}

// appendHandedOutLocked appends the held messages that the application has seen and whose seq is below end.
func (c *Consumer) appendHandedOutLocked(received []*Received, end uint64) []*Received {
	for e := c.held.Front(); e != nil && receivedAt(e).seq < end; e = e.Next() {
		if r := receivedAt(e); r.handedOut {
			received = append(received, r)
		}
	}
	return received
}

// endLocked stops the flow of messages. What the consumer holds stays until it is closed.
func (c *Consumer) endLocked(err error) {
	if c.err != nil {
		return
	}
	b := c.broker
	for _, receiver := range c.receivers {
		close(receiver)
	}
	queues := c.queues
	c.err, c.receivers, c.queues, c.candidates = err, nil, nil, nil
	delete(b.wildcards, c)
	c.leaveFeedLocked()
	delete(b.deadLetterConsumers, c)
	c.dropAssignedLocked()
	for _, q := range queues {
		c.leaveLocked(q)
	}
	b.roomChangedLocked()
}

// detachLocked undoes [Consumer.attachLocked] for a consumer that goes on.
func (c *Consumer) detachLocked(q *queue) {
	for _, queues := range []*[]*queue{&c.queues, &c.candidates} {
		*queues = slices.DeleteFunc(*queues, func(other *queue) bool { return other == q })
	}
	c.leaveLocked(q)
	c.handOverLocked()
}

// leaveLocked has a queue forget the consumer.
func (c *Consumer) leaveLocked(q *queue) {
	b := c.broker
	delete(q.consumers, c)
	for _, waiting := range []*[]*Consumer{&q.waitList, &q.standby} {
		*waiting = slices.DeleteFunc(*waiting, func(other *Consumer) bool { return other == c })
	}
	if q.exclusive == c {
		c.handsOver = append(c.handsOver, q)
	}
	if c.from.IsTopic() {
		b.subscribers.Remove(c.from.name, q)
	}
	if q.copier != nil {
		q.copier.leaveLocked(q)
	}
	if q.isLive() || q.dead != nil && len(q.consumers) == 0 {
		q.dropBacklogLocked()
	}
	if !c.session.forwards {
		q.localConsumers--
	}
	if len(q.consumers) > 0 {
		b.warn("cannot change how a queue is read", q.openReaderLocked(), "queue", q.name)
	}
	q.removeIfUnusedLocked()
}

// Close ends the consumer, and returns what it holds to the queues, flagged as
// redelivered but with the attempt refunded. What a transaction has
// acknowledged stays with that.
func (c *Consumer) Close() error {
	c.broker.mu.Lock()
	defer c.broker.mu.Unlock()
	return c.broker.closeConsumersLocked([]*Consumer{c}, requeue{}, blame{})
}

// closeConsumersLocked adds what the consumers hold to a requeue, and runs that. It ends them all before
// it unlocks, so that none gets what another returns. It also waits for those that somebody else is closing.
func (b *Broker) closeConsumersLocked(consumers []*Consumer, rq requeue, oldest blame) (err error) {
	open := slices.DeleteFunc(slices.Clone(consumers), (*Consumer).closingLocked)
	for _, c := range open {
		c.beginCloseLocked(rq, oldest)
	}
	b.mu.without(func() { err = rq.run(b.ctx) })
	for _, c := range open {
		delete(c.session.consumers, c)
		c.handOverLocked()
		if c.subscription != nil {
			b.mu.without(c.subscription.Stop)
		}
		if c.options.Durable != "" {
			if q := b.named[durablePrefix+c.options.Durable]; q != nil && errors.Is(c.err, ErrForbidden) {
				q.dropBacklogLocked() // the name is another user's now, and this one has just returned what it held
				q.removeIfUnusedLocked()
			}
			b.unreserveLocked(c.options.Durable)
		}
		close(c.closed)
	}
	b.mu.without(func() {
		for _, c := range consumers {
			<-c.closed
		}
	})
	return err
}

func (c *Consumer) closingLocked() bool { return c.closed != nil }

// beginCloseLocked ends the consumer and moves what it holds to the requeue. Only the
// oldest message can get the blame, and only if it has reached the client.
func (c *Consumer) beginCloseLocked(rq requeue, oldest blame) {
	c.closed = make(chan struct{})
	for _, q := range c.queues {
		if len(q.consumers) == 1 {
			rq.pauseLocked(q)
		}
	}
	c.endLocked(errClosed("consumer"))
	for c.held.Len() > 0 {
		r := receivedAt(c.held.Front())
		r.unholdLocked()
		oldest.suspect = oldest.suspect && r.handedOut && r.unsent == 0
		rq.addLocked(r, oldest)
		oldest = blame{}
	}
}
