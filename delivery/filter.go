package delivery

import (
	"github.com/restante-mq/restante/internal/selector"
	"github.com/restante-mq/restante/storage"
)

// filter says which of its topics' messages a subscriber gets. The zero value takes all.
type filter struct {
	selector *selector.Selector
	// mark leaves out what others published before it subscribed, unless it is retroactive and that is kept.
	mark        storage.FeedMark
	retroactive bool
}

func newFilter(from Destination, options ConsumerOptions) (filter, error) {
	parsed, err := selector.Parse(options.Selector)
	switch {
	case len(options.Selector) > selector.MaxSize:
		return filter{}, &storage.LimitError{What: "selector bytes", Size: len(options.Selector), Limit: selector.MaxSize}
	case err != nil:
		return filter{}, invalid("%v", err)
	case parsed != nil && !from.IsTopic() && !from.isTemporaryTopic():
		return filter{}, invalid("only a topic's consumer can have a selector; a queue can subscribe to a topic with one")
	}
	return filter{selector: parsed, retroactive: options.Retroactive}, nil
}

// takesLocked reports whether a subscriber gets a publish that matches its pattern.
func (q *queue) takesLocked(m *send) bool {
	f := &q.filter
	early := m.fed != nil && f.mark.Excludes(m.fed)
	return (!early || f.retroactive && q.broker.history.policyOf(m.Topic) >= 0) && !q.skips(&m.memoryMessage) && m.selectedBy(f.selector)
}

func (m *memoryMessage) selectedBy(s *selector.Selector) bool {
	return s == nil || s.Match(&selector.Message{
		ID: m.ID, Topic: m.Topic, Key: m.Key, Priority: m.Priority.Level(),
		Timestamp: m.Timestamp, NonPersistent: !m.persistent, Headers: m.Headers,
	})
}
