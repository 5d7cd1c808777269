package storage

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/internal/committer"
)

// Batch collects writes that [Store.Apply] makes together or not at all. The
// zero value is empty. It refers to the messages' bodies and headers, which must
// not change until it has been applied.
type Batch struct {
	sends   []outgoing
	acks    []*Delivery
	changes []driver.Change
	records []recordWrite
}

// outgoing is a send or a publish, with its [SendOption] values. A publish has no queues here: [Store.route] finds them.
type outgoing struct {
	Message
	queues                            []string
	publish, mandatory, dry, untraced bool
	remember                          time.Duration
	// skipped, unless empty, is the feed that a publish stays out of.
	skipped string
	// fingerprint, unless nil, stands for the body in the digest.
	fingerprint []byte
}

type recordWrite struct {
	Message
	collection string
	remove     bool
	// own allows the collections that the store keeps for itself.
	own bool
	// conditional and expected are as in [driver.RecordWrite]. So is version, unless it is zero.
	conditional       bool
	expected, version int64
}

// Send adds what [Store.Send] does.
func (b *Batch) Send(queue string, m Message, options ...SendOption) {
	b.add(outgoing{Message: m, queues: []string{queue}}, options)
}

// SendTo adds what [Store.SendTo] does.
func (b *Batch) SendTo(queues []string, m Message, options ...SendOption) {
	b.add(outgoing{Message: m, queues: slices.Compact(slices.Sorted(slices.Values(queues)))}, options)
}

// Publish adds what [Store.Publish] does.
func (b *Batch) Publish(topic string, m Message, options ...SendOption) {
	m.Topic = topic
	b.add(outgoing{Message: m, publish: true}, options)
}

func (b *Batch) add(o outgoing, options []SendOption) {
	b.sends = append(b.sends, o)
	for _, option := range options {
		option(&b.sends[len(b.sends)-1])
	}
}

// Ack adds acknowledgements. If any lease is lost, the whole batch fails.
func (b *Batch) Ack(deliveries ...*Delivery) {
	b.acks = append(b.acks, deliveries...)
}

// Cancel adds what [Store.Cancel] does. If the message cannot be cancelled, the whole batch fails.
func (b *Batch) Cancel(queue, id string) {
	b.changes = append(b.changes, driver.Change{Queue: queue, ID: id, Cancel: true})
}

// Set adds what [Store.Set] does.
func (b *Batch) Set(collection string, m Message) {
	b.records = append(b.records, recordWrite{Message: m, collection: collection})
}

// Remove adds what [Store.Remove] does.
func (b *Batch) Remove(collection, id string) {
	b.records = append(b.records, recordWrite{Message: Message{ID: id}, collection: collection, remove: true})
}

// SetIf adds what [Store.SetIf] does. If the record has another version, the whole batch fails.
func (b *Batch) SetIf(collection string, m Message, version int64) {
	b.records = append(b.records, recordWrite{Message: m, collection: collection, conditional: true, expected: version})
}

// RemoveIf adds what [Store.RemoveIf] does. If the record has another version, the whole batch fails.
func (b *Batch) RemoveIf(collection, id string, version int64) {
	b.records = append(b.records, recordWrite{Message: Message{ID: id}, collection: collection, remove: true, conditional: true, expected: version})
}

// Len returns the number of writes collected.
func (b *Batch) Len() int { return len(b.sends) + len(b.acks) + len(b.changes) + len(b.records) }

// encode validates the batch, puts it in the driver's terms, and stops tracking what it
// acknowledges. Even with an error, the result has the IDs given out so far.
func (b *Batch) encode(s *Store, e *encoder) (driver.Batch, error) {
	var batch driver.Batch
	if err := cmp.Or(checkSize("writes in a batch", b.Len(), MaxBatch), b.checkAcks(s), b.checkChanges(), b.checkResends()); err != nil {
		return batch, err
	}
	batch.Changes = slices.Clone(b.changes)
	batch.Inserts = make([]driver.Insert, 0, len(b.sends))
	for i := range b.sends {
		insert, err := e.insert(&b.sends[i])
		batch.Inserts = append(batch.Inserts, insert)
		if err := cmp.Or(err, s.unsettled.checkSend(b.sends[i].ID)); err != nil {
			return batch, err
		}
	}
	if err := b.checkDeliveries(committer.CountDeliveries(batch.Inserts)); err != nil {
		return batch, err
	}
	for i := range b.records {
		write, err := e.record(&b.records[i])
		batch.Records = append(batch.Records, write)
		if err != nil {
			return batch, err
		}
	}
	for _, d := range b.acks {
		d.untrack()
		batch.Settlements = append(batch.Settlements, d.settlement(driver.Settlement{Action: driver.Ack}))
	}
	return batch, nil
}

// checkDeliveries keeps a commit short enough for leases and the broker lock to outlast it.
func (b *Batch) checkDeliveries(count int) error {
	if len(b.sends) == 1 {
		return nil
	}
	return checkSize("deliveries in a batch", count, MaxBatchDeliveries)
}

func (b *Batch) checkAcks(s *Store) error {
	for _, d := range b.acks {
		if err := s.checkOwn(d); err != nil {
			return err
		}
	}
	return nil
}

func (b *Batch) checkChanges() error {
	for _, change := range b.changes {
		if err := cmp.Or(checkQueue(change.Queue), checkName("ID", change.ID)); err != nil {
			return err
		}
	}
	return nil
}

// checkResends refuses to send an ID that the batch acknowledges or cancels: the send
// would count as a duplicate of a message that is about to go.
func (b *Batch) checkResends() error {
	if len(b.sends) == 0 || len(b.acks)+len(b.changes) == 0 {
		return nil
	}
	removals := make(map[string]string, len(b.acks)+len(b.changes))
	for _, d := range b.acks {
		if d != nil {
			removals[d.id] = "acknowledges"
		}
	}
	for _, change := range b.changes {
		removals[change.ID] = "cancels"
	}
	for i := range b.sends {
		if id := b.sends[i].ID; removals[id] != "" {
			return invalid("the batch both %s and sends %q; give the new message another ID", removals[id], id)
		}
	}
	return nil
}

// batchBytes is the [LimitError.What] of [MaxBatchBytes].
const batchBytes = "bytes in a batch"

// encoder turns the messages of one batch into content, and keeps their total size.
type encoder struct {
	maxBody int
	now     time.Time
	size    int
}

func (s *Store) newEncoder() *encoder { return &encoder{maxBody: s.options.MaxBody, now: time.Now()} }

func (e *encoder) content(m Message) (driver.Content, error) {
	if m.ID == "" {
		id, err := uuid.NewV7()
		if err != nil {
			return driver.Content{}, err
		}
		m.ID = id.String()
	}
	if m.Timestamp.IsZero() {
		m.Timestamp = e.now
	}
	if err := m.check(e.maxBody); err != nil {
		return driver.Content{ID: m.ID}, err
	}
	// The body is copied because a write can outlive a caller that gives up on it.
	content := driver.Content{ID: m.ID, Envelope: encodeEnvelope(&m), Body: bytes.Clone(m.Body)}
	e.size += content.Size()
	return content, checkSize(batchBytes, e.size, MaxBatchBytes)
}

func (e *encoder) insert(o *outgoing) (driver.Insert, error) {
	content, err := e.content(o.Message)
	if err := cmp.Or(o.checkDestination(), err, checkDuration("window", o.remember)); err != nil {
		return driver.Insert{Content: content}, err
	}
	queues := o.queues
	if o.dry {
		queues = nil
	}
	compared := o.Body
	if o.fingerprint != nil {
		compared = o.fingerprint
	}
	return driver.Insert{
		Content:   content,
		Digest:    digest(o.queues, o.Topic, compared),
		Generated: o.ID == "",
		Queues:    queues,
		Mandatory: o.mandatory,
		Priority:  o.Priority.Level(),
		OrderKey:  driver.OrderKeyOf(o.Key),
		Schedule:  newSchedule(o.Delay, o.At),
		TTL:       ceilMicro(o.TTL),
		Remember:  ceilMicro(o.remember),
	}, nil
}

func (e *encoder) record(r *recordWrite) (driver.RecordWrite, error) {
	write := driver.RecordWrite{
		Collection: r.collection, Remove: r.remove, Content: driver.Content{ID: r.ID},
		Version: cmp.Or(r.version, driver.NewVersion()), Conditional: r.conditional, Expected: r.expected,
	}
	if err := r.check(); err != nil || r.remove {
		return write, err
	}
	var err error
	write.Content, err = e.content(r.Message)
	write.Topic, write.TTL = r.Topic, ceilMicro(r.TTL)
	return write, err
}

func (r *recordWrite) check() error {
	if err := checkUsersCollection(r.collection); err != nil && !r.own {
		return err
	}
	switch {
	case r.Delay != 0 || !r.At.IsZero():
		return invalid("a record cannot have a delay or a time at which it is due")
	case r.Key != "":
		return invalid("a record cannot have a key")
	case r.expected < 0:
		return invalid("%d is not a record's version", r.expected)
	case r.remove || r.conditional:
		return checkName("ID", r.ID)
	}
	return nil
}

func (o *outgoing) checkDestination() error {
	if o.publish {
		return checkPublishTopic(o.Topic)
	}
	if len(o.queues) == 0 {
		return invalid("no queue is named")
	}
	for _, queue := range o.queues {
		if err := checkQueue(queue); err != nil {
			return err
		}
	}
	return nil
}

// digest tells a resend from a conflict. It is stored, so its input is fixed:
// the sorted queues or, for a publish, the topic; then the body. No name is empty or holds a NUL.
func digest(queues []string, topic string, body []byte) driver.Digest {
	destination := make([]byte, 0, 64)
	if len(queues) == 0 {
		destination = append(append(append(destination, 0), topic...), 0)
	}
	for _, queue := range queues {
		destination = append(append(destination, queue...), 0)
	}
	hash := sha256.New()
	hash.Write(append(destination, 0))
	hash.Write(body)
	return driver.Digest(hash.Sum(destination[:0]))
}
