package storage

import (
	"cmp"
	"context"
	"errors"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/internal/committer"
)

// Receipt confirms a send or a publish.
type Receipt struct {
	ID string
	// Queues is the number of queues that the message was added to.
	Queues int
	// Feeds is the number of brokers for whose own subscribers it was stored.
	Feeds int
	// Duplicate says that the ID was known already, so nothing was added.
	Duplicate bool
	// Dead says that it is a duplicate of a dead letter, which stays dead until it is replayed.
	Dead bool
}

// Result confirms a [Batch]. Each list is in the order in which its writes were added.
type Result struct {
	// Receipts answers each send and publish.
	Receipts []Receipt
	// Set has the ID of each record set.
	Set []string
	// Removed says for each removal whether there was such a record.
	Removed []bool
}

// Send stores a message in a queue, and returns once it is durable. A queue
// exists from its first use.
func (s *Store) Send(ctx context.Context, queue string, m Message, options ...SendOption) (Receipt, error) {
	var b Batch
	b.Send(queue, m, options...)
	return onlyReceipt(s.Apply(ctx, &b))
}

// SendTo stores a message once, for each of several queues to deliver.
func (s *Store) SendTo(ctx context.Context, queues []string, m Message, options ...SendOption) (Receipt, error) {
	var b Batch
	b.SendTo(queues, m, options...)
	return onlyReceipt(s.Apply(ctx, &b))
}

// SendMany stores all of the messages, in order, or none.
func (s *Store) SendMany(ctx context.Context, queue string, messages []Message, options ...SendOption) ([]Receipt, error) {
	var b Batch
	for _, m := range messages {
		b.Send(queue, m, options...)
	}
	result, err := s.Apply(ctx, &b)
	return result.Receipts, err
}

// Publish stores a message once, for each queue subscribed to a pattern that
// matches topic. It also reaches the live subscribers of every broker on the
// partition, who count as no queue. If nobody subscribes, nothing is stored.
func (s *Store) Publish(ctx context.Context, topic string, m Message, options ...SendOption) (Receipt, error) {
	var b Batch
	b.Publish(topic, m, options...)
	return onlyReceipt(s.Apply(ctx, &b))
}

func onlyReceipt(result Result, err error) (Receipt, error) {
	if err != nil {
		return Receipt{}, err
	}
	return result.Receipts[0], nil
}

// Apply makes all of a batch's writes durable, or none. A batch that acknowledges
// outlives ctx as [Delivery.Ack] does.
func (s *Store) Apply(ctx context.Context, b *Batch) (Result, error) {
	if b != nil && len(b.acks) > 0 {
		var cancel context.CancelFunc
		ctx, cancel = async.WithGrace(ctx, settleGrace)
		defer cancel()
	}
	result, err := s.applyWith(ctx, b, s.reloadRoutes, func(batch driver.Batch) (driver.BatchResult, error) {
		w := committer.NewWrite([]driver.Batch{batch})
		wakeStrict(w, b.acks, driver.Ack)
		results, err := s.committer.Write(ctx, w)
		if err != nil {
			return driver.BatchResult{}, err
		}
		return results[0], nil
	})
	if err != nil && b != nil {
		for _, d := range b.acks {
			if s.checkOwn(d) == nil {
				d.letLapse()
			}
		}
	}
	return result, err
}

// applyWith takes every batch to write, which is the committer or an outbox.
func (s *Store) applyWith(ctx context.Context, b *Batch, reload reloader, write func(driver.Batch) (driver.BatchResult, error)) (Result, error) {
	if b == nil {
		return Result{}, &WriteError{Err: invalid("the batch is nil")}
	}
	if s.traces(b) {
		return s.applyTraced(ctx, b, func(b Batch) (Result, error) { return s.writeBatch(ctx, &b, reload, write) })
	}
	return s.writeBatch(ctx, b, reload, write)
}

// writeBatch encodes and routes a batch, and passes it to write. If the
// subscriptions have changed meanwhile, it routes and writes it again.
func (s *Store) writeBatch(ctx context.Context, b *Batch, reload reloader, write func(driver.Batch) (driver.BatchResult, error)) (_ Result, err error) {
	s.beginSettling(b.acks)
	defer func() { s.endSettling(b.acks, err) }()
	e := s.newEncoder()
	batch, err := b.encode(s, e)
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return Result{}, b.failure(batch, err)
	}
	for {
		if err := s.route(ctx, b, &batch, e.now, reload); err != nil {
			return Result{}, b.failure(batch, err)
		}
		result, err := write(batch)
		err = cmp.Or(err, result.Err)
		if err == nil {
			return newResult(batch, result), nil
		}
		if !errors.Is(err, driver.ErrStale) {
			return Result{}, b.failure(batch, err)
		}
	}
}

func newResult(batch driver.Batch, result driver.BatchResult) Result {
	confirmed := Result{Receipts: make([]Receipt, len(batch.Inserts))}
	for i := range batch.Inserts {
		confirmed.Receipts[i] = Receipt{ID: batch.Inserts[i].ID, Duplicate: result.Duplicate[i]}
		if !result.Duplicate[i] {
			confirmed.Receipts[i].Queues = countUsersQueues(batch.Inserts[i].Queues)
			confirmed.Receipts[i].Feeds = len(batch.Inserts[i].Queues) - confirmed.Receipts[i].Queues
		}
	}
	for _, i := range result.DeadDuplicates {
		confirmed.Receipts[i].Dead = true
	}
	for i, record := range batch.Records {
		if record.Remove {
			confirmed.Removed = append(confirmed.Removed, result.Existed[i])
		} else {
			confirmed.Set = append(confirmed.Set, record.ID)
		}
	}
	return confirmed
}

// countUsersQueues leaves out the feeds.
func countUsersQueues(queues []string) (count int) {
	for _, queue := range queues {
		if !driver.IsFeed(queue) {
			count++
		}
	}
	return count
}

// failure returns a [WriteError] with the IDs of the sends, the records, the changes and then the acknowledgements.
func (b *Batch) failure(batch driver.Batch, err error) error {
	failure := &WriteError{Err: err}
	for i := range batch.Inserts {
		failure.IDs = append(failure.IDs, batch.Inserts[i].ID)
	}
	for i := range batch.Records {
		failure.IDs = append(failure.IDs, batch.Records[i].ID)
	}
	for _, change := range batch.Changes {
		failure.IDs = append(failure.IDs, change.ID)
	}
	for _, d := range b.acks[:len(batch.Settlements)] {
		failure.IDs = append(failure.IDs, d.id)
	}
	return failure
}
