package delivery

import (
	"context"
	"strings"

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

// subscribeVirtual subscribes such a queue to its topic for good. The store puts that
// back after a failover or a restore, until the maintenance stops. For any other queue it returns nil.
func (b *Broker) subscribeVirtual(ctx context.Context, d Destination) (*storage.Maintenance, error) {
	pattern, ok := d.virtualTopic()
	if !ok {
		return nil, nil
	}
	return b.store.Maintain(ctx, storage.Queue{Name: d.name, Patterns: []string{pattern}}, nil)
}
