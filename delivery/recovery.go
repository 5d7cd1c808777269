package delivery

import (
	"container/list"
	"slices"
	"time"

	"github.com/restante-mq/restante/internal/selector"
	"github.com/restante-mq/restante/internal/topic"
)

// Recovery is a policy for what the broker keeps, in memory, of the topics that
// match a pattern. A retroactive subscriber gets that and then the new messages, with no gap or double between them.
type Recovery struct {
	pattern string
	// Of these bounds one is set, unless nothing is kept.
	count int
	bytes int64
	age   time.Duration
	// shared applies the bound to all the topics together.
	shared bool
	none   bool
}

// KeepNone keeps nothing, which makes an exception to the policies after it.
func KeepNone(pattern string) Recovery { return Recovery{pattern: pattern, none: true} }

// KeepLast keeps each topic's last message.
func KeepLast(pattern string) Recovery { return KeepCount(pattern, 1) }

// KeepCount keeps so many of each topic's last messages.
func KeepCount(pattern string, count int) Recovery { return Recovery{pattern: pattern, count: count} }

// KeepSize keeps the last messages of all the topics together, up to so many bytes of bodies and headers.
func KeepSize(pattern string, bytes int64) Recovery {
	return Recovery{pattern: pattern, bytes: bytes, shared: true}
}

// KeepSizePerTopic is [KeepSize] for each topic alone.
func KeepSizePerTopic(pattern string, bytes int64) Recovery {
	return Recovery{pattern: pattern, bytes: bytes}
}

// KeepFor keeps each message for so long.
func KeepFor(pattern string, age time.Duration) Recovery {
	return Recovery{pattern: pattern, age: age, shared: true}
}

func (r Recovery) check() error {
	if !r.none && r.count <= 0 && r.bytes <= 0 && r.age <= 0 {
		return invalid("the recovery policy of %q needs a positive bound", r.pattern)
	}
	return Topic(r.pattern).checkForConsuming()
}

// history is what the recovery policies keep. The mutex guards it.
type history struct {
	policies     []Recovery
	limit, bytes int64
	// all holds each retained message in the order of publication.
	all     list.List
	buffers map[bufferKey]*buffer
}

type bufferKey struct {
	policy int
	// topic is empty for a shared buffer.
	topic string
}

// buffer is the part of the history to which one bound applies, oldest first.
type buffer struct {
	key      bufferKey
	elements []*list.Element
	bytes    int64
}

// retained is a message in the history.
type retained struct {
	*memoryMessage
	buffer *buffer
	since  time.Time
}

func retainedAt(e *list.Element) retained { return e.Value.(retained) }

// policyOf returns the index of the policy that keeps a topic's messages, or -1.
func (h *history) policyOf(name string) int {
	i := slices.IndexFunc(h.policies, func(policy Recovery) bool { return topic.Matches(policy.pattern, name) })
	if i >= 0 && h.policies[i].none {
		return -1
	}
	return i
}

func (h *history) add(m *memoryMessage, now time.Time) {
	i := h.policyOf(m.Topic)
	if i < 0 {
		return
	}
	key := bufferKey{policy: i}
	if !h.policies[i].shared {
		key.topic = m.Topic
	}
	b := h.buffers[key]
	if b == nil {
		b = &buffer{key: key}
		h.buffers[key] = b
	}
	b.elements = append(b.elements, h.all.PushBack(retained{m, b, now}))
	b.bytes, h.bytes = b.bytes+m.size, h.bytes+m.footprint()
	h.trim(b, now)
	for h.bytes > h.limit {
		h.dropOldest(retainedAt(h.all.Front()).buffer)
	}
}

func (h *history) trim(b *buffer, now time.Time) {
	p := h.policies[b.key.policy]
	for len(b.elements) > 0 && (p.count > 0 && len(b.elements) > p.count || p.bytes > 0 && b.bytes > p.bytes ||
		p.age > 0 && now.Sub(retainedAt(b.elements[0]).since) >= p.age) {
		h.dropOldest(b)
	}
}

func (h *history) dropOldest(b *buffer) {
	m := retainedAt(b.elements[0])
	h.all.Remove(b.elements[0])
	b.elements[0], b.elements = nil, b.elements[1:]
	b.bytes, h.bytes = b.bytes-m.size, h.bytes-m.footprint()
	if len(b.elements) == 0 {
		delete(h.buffers, b.key)
	}
}

// trimByAge drops what the timed policies no longer keep.
func (h *history) trimByAge(now time.Time) {
	for i := range h.policies {
		if b := h.buffers[bufferKey{policy: i}]; b != nil {
			h.trim(b, now)
		}
	}
}

// replay calls put with the kept messages that match a pattern and a selector, oldest first.
func (h *history) replay(pattern string, where *selector.Selector, now time.Time, put func(*memoryMessage)) {
	h.trimByAge(now)
	for e := h.all.Front(); e != nil; e = e.Next() {
		if m := retainedAt(e); topic.Matches(pattern, m.Topic) && m.selectedBy(where) {
			put(m.memoryMessage)
		}
	}
}
