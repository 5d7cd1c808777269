// Package gocloud is a driver for gocloud.dev/pubsub on a store.
//
// A topic is one of the store's, and a subscription is a queue that is subscribed
// to it. Either may be a plain queue instead. Importing the package registers
// nothing: see [Register].
//
// The As methods take the address of a variable of these types:
//
//   - Topic and Subscription: *[storage.Store]
//   - Message: *[storage.Delivery]
//   - Message.BeforeSend: *[storage.Message], which the callback may change
//   - Message.AfterSend: [storage.Receipt]
//   - ErrorAs: *[storage.WriteError] and *[storage.LimitError]
package gocloud

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	"gocloud.dev/pubsub"
	"gocloud.dev/pubsub/batcher"
	"gocloud.dev/pubsub/driver"

	"github.com/restante-mq/restante/storage"
)

const (
	// maxSending bounds a topic's concurrent writes.
	maxSending = 1024
	// rememberFor keeps an ID known to a retry that comes after a consumer has finished the first copy.
	rememberFor = 5 * time.Minute
	// resendFor is how long after an unknown outcome a retry may start. It leaves
	// the last one time to commit while the ID is still remembered.
	resendFor = 3 * time.Minute
)

// TopicOptions configures a topic. The zero value is the default.
type TopicOptions struct {
	// Queue makes the name that of a plain queue, which exists from its first use.
	Queue bool
	// AllowNoSubscribers lets Send succeed, and store nothing, when the topic has no
	// subscription. By default that is [storage.ErrNoSubscribers], with the code NotFound.
	AllowNoSubscribers bool
}

// OpenTopic returns a topic whose messages are durable once Send has returned.
// Send waits out an outage. Shutdown leaves the store open.
func OpenTopic(store *storage.Store, name string, options TopicOptions) (*pubsub.Topic, error) {
	t, err := NewTopicDriver(store, name, options)
	if err != nil {
		return nil, err
	}
	// A batch has one result for all of its callers, so one bad message would
	// fail the others. Sent apart, they still share the store's commits.
	return pubsub.NewTopic(t, &batcher.Options{MaxBatchSize: 1, MaxHandlers: maxSending}), nil
}

// NewTopicDriver returns the driver beneath [OpenTopic], for code that wraps or tests drivers.
func NewTopicDriver(store *storage.Store, name string, options TopicOptions) (driver.Topic, error) {
	if err := checkTarget(store, name); err != nil {
		return nil, err
	}
	if options.Queue && options.AllowNoSubscribers {
		return nil, invalid("a plain queue keeps every message, so it cannot allow for having no subscribers")
	}
	return &topic{base: base{store}, name: name, options: options}, nil
}

type topic struct {
	base
	name    string
	options TopicOptions
}

// outgoing is what the tries at sending one message share.
type outgoing struct {
	message storage.Message
	// resendUntil is zero until a try has had an unknown outcome.
	resendUntil time.Time
}

// SendBatch stores all of the messages, in order, or none.
func (t *topic) SendBatch(ctx context.Context, messages []*driver.Message) error {
	if len(messages) == 0 {
		return nil
	}
	options := []storage.SendOption{storage.Remember(rememberFor)}
	if !t.options.Queue && !t.options.AllowNoSubscribers {
		options = append(options, storage.Mandatory())
	}
	var batch storage.Batch
	var last *outgoing
	for _, m := range messages {
		var err error
		if last, err = prepare(m); err != nil {
			return finalError{err}
		}
		if t.options.Queue {
			batch.Send(t.name, last.message, options...)
		} else {
			batch.Publish(t.name, last.message, options...)
		}
	}
	// A batch is retried whole, so any of its messages can keep the deadline.
	result, err := t.apply(ctx, &batch, last)
	if err != nil {
		return err
	}
	return afterSend(messages, result.Receipts)
}

// apply makes one try. After an unknown outcome, every failure is an unknown outcome too.
func (t *topic) apply(ctx context.Context, batch *storage.Batch, o *outgoing) (storage.Result, error) {
	started, resending := time.Now(), !o.resendUntil.IsZero()
	if resending && started.After(o.resendUntil) {
		return storage.Result{}, finalError{&storage.WriteError{
			IDs: []string{o.message.ID},
			Err: fmt.Errorf("%w, and after %v another try could store a second copy", storage.ErrOutcomeUnknown, resendFor),
		}}
	}
	result, err := t.store.Apply(ctx, batch)
	if err != nil && resending {
		if !storage.IsTransient(err) {
			err = finalError{err}
		}
		return result, fmt.Errorf("an earlier try: %w; the latest: %w", storage.ErrOutcomeUnknown, err)
	}
	if errors.Is(err, storage.ErrOutcomeUnknown) {
		o.resendUntil = started.Add(resendFor)
	}
	return result, err
}

// prepare calls BeforeSend and chooses the ID, once for each message. A retry passes
// the same message again, so the result is kept in its AckID, which sending does not use.
func prepare(m *driver.Message) (*outgoing, error) {
	if o, retried := m.AckID.(*outgoing); retried {
		return o, nil
	}
	o := &outgoing{message: encode(m)}
	if m.BeforeSend != nil {
		if err := m.BeforeSend(as(&o.message)); err != nil {
			return nil, err
		}
	}
	if o.message.ID == "" {
		id, err := uuid.NewV7()
		if err != nil {
			return nil, err
		}
		o.message.ID = id.String()
	}
	m.AckID = o
	return o, nil
}

func afterSend(messages []*driver.Message, receipts []storage.Receipt) error {
	var errs []error
	for i, m := range messages {
		if m.AfterSend != nil {
			errs = append(errs, m.AfterSend(as(receipts[i])))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return finalError{err}
	}
	return nil
}

func (t *topic) Close() error { return nil }
