package delivery

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/restante-mq/restante/internal/selector"
	"github.com/restante-mq/restante/internal/topic"
	"github.com/restante-mq/restante/storage"
)

// virtualTopic returns the topic or pattern of a queue named Consumer.NAME.VirtualTopic.REST, which is VirtualTopic.REST.
func (d Destination) virtualTopic() (pattern string, ok bool) {
	rest, found := strings.CutPrefix(d.name, "Consumer.")
	if d.kind != queueKind || !found {
		return "", false
	}
	group, pattern, _ := strings.Cut(rest, ".")
	return pattern, group != "" && !topic.HasWildcard(group) && strings.HasPrefix(pattern, "VirtualTopic.")
}

// subscribeVirtual subscribes such a queue to its topic for good, and keeps any selector that it has been given.
// The store puts that back after a failover or a restore, until the maintenance stops. For any other queue it returns nil.
func (b *Broker) subscribeVirtual(ctx context.Context, d Destination) (*storage.Maintenance, error) {
	pattern, ok := d.virtualTopic()
	if !ok {
		return nil, nil
	}
	stored, err := b.store.Queue(ctx, d.name)
	if err != nil {
		return nil, err
	}
	kept, _ := selector.Parse(stored.Selectors[pattern]) // a damaged one selects all, and so does none
	return b.store.Maintain(ctx, storage.Queue{Name: d.name, Patterns: []string{pattern}, Selectors: map[string]string{pattern: kept.String()}}, nil)
}

// coversLocked reports whether a consumer of many queues reads that one.
func (c *Consumer) coversLocked(queue string) bool {
	_, virtual := Queue(queue).virtualTopic()
	return c.from.covers(queue) && (!virtual || c.session.options.User.MayReceive == nil || c.virtualQueues[queue])
}

// permitVirtualLocked gives the consumers of many queues those of the virtual topics that their users may receive
// from, and takes the others away. It looks at the queues in use and the stored ones given, and unlocks while it asks.
func (b *Broker) permitVirtualLocked(stored []storage.Queue) {
	consumers := slices.DeleteFunc(slices.Collect(maps.Keys(b.wildcards)), func(c *Consumer) bool { return c.session.options.User.MayReceive == nil })
	if len(consumers) == 0 {
		return
	}
	names := slices.Collect(maps.Keys(b.named))
	for i := range stored {
		names = append(names, stored[i].Name)
	}
	topics := map[string]Destination{}
	for _, name := range names {
		if pattern, ok := Queue(name).virtualTopic(); ok {
			topics[name] = Topic(pattern)
		}
	}
	for _, c := range consumers {
		permitted := map[string]bool{}
		b.mu.without(func() {
			for name, from := range topics {
				if c.from.covers(name) && c.session.options.User.checkReceive(from) == nil {
					permitted[name] = true
				}
			}
		})
		c.setVirtualQueuesLocked(permitted)
	}
}

func (c *Consumer) setVirtualQueuesLocked(permitted map[string]bool) {
	b, before := c.broker, c.virtualQueues
	c.virtualQueues = permitted
	for name := range before {
		if q := b.named[name]; q != nil && !permitted[name] && q.hasLocked(c) {
			c.detachLocked(q)
		}
	}
	for name := range permitted {
		if q := b.named[name]; q != nil && !q.hasLocked(c) {
			c.attachLocked(q)
		}
		b.offerToWildcardsLocked(name)
	}
}
