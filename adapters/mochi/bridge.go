package mochi

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/internal/topic"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
)

// With [Options.Bridge], a client's message is also published in the store, in the commit that has the sessions' copies.
// What others publish there comes by a [storage.Feed], which subscribes to all that the clients do. A message leaves
// the feed in the commit that gives the sessions their copies. The server's own messages skip the feed, so none comes twice.

const (
	// followTimeout is how long an outage holds up a subscription that is not stored. The feed then catches up by itself.
	followTimeout = 5 * time.Second
	// The feed's messages share a commit until they have this many recipients, or their copies may take this many bytes.
	maxFedRecipients, maxFedBytes = 4000, 16 << 20
)

// inlineSubscriber stands for an inline subscription where a client ID is needed. No client's has a NUL.
func inlineSubscriber(identifier int) string { return "\x00" + strconv.Itoa(identifier) }

func isInlineSubscriber(clientID string) bool { return strings.HasPrefix(clientID, "\x00") }

func patternOf(filter string) string {
	return topic.Shorten(topic.PatternOf(unshared(filter)), storage.MaxName)
}

// isServersOwn reports whether a topic is under $SYS, which the bridge leaves out.
func isServersOwn(topicName string) bool { return !mqtt.IsValidFilter(topicName, true) }

// publishInStore adds a message to its own change, if anybody in the store subscribes to it.
func (h *hook) publishInStore(p *publication) error {
	if h.feed == nil || !validTopic(p.pk.TopicName) || isServersOwn(p.pk.TopicName) {
		return nil
	}
	name, internal := topic.FromMQTT(p.pk.TopicName), storage.Internal(private.Key{})
	if !h.feed.WantedElsewhere(h.ctx, name) {
		return nil
	}
	m := p.identified(toStore(p.pk, name))
	if err := internal.Check(h.store, m); err != nil {
		if !p.unrefusable {
			return err
		}
		h.Log.Error("the store cannot take a will or an inline message, so only MQTT's subscribers get it", "client", p.pk.Origin, "error", err)
		return nil
	}
	p.batch.Publish(name, m, h.feed.Skip(), internal.Untraced())
	p.queued, p.grows = p.queued+p.message.size(), true
	return nil
}

// follow records subscriptions that mochi has. With the bridge, it returns once they get what is published from then on, and nothing older.
func (h *hook) follow(ctx context.Context, clientID string, subs ...packets.Subscription) (err error) {
	var added []*filterEntry
	for _, sub := range subs {
		if e := h.filters.add(clientID, sub, h.feed != nil); e != nil && h.feed != nil {
			added = append(added, e)
			if addErr := h.feed.Add(ctx, patternOf(sub.Filter)); err == nil {
				err = addErr
			}
		}
	}
	var mark storage.FeedMark
	if len(added) > 0 && err == nil {
		mark, err = h.feed.Mark(ctx)
	}
	h.filters.setMark(added, mark)
	return err
}

// followUnstored is follow for subscriptions that do not depend on the database.
func (h *hook) followUnstored(clientID string, subs ...packets.Subscription) {
	ctx, cancel := context.WithTimeout(h.running, followTimeout)
	defer cancel()
	if err := h.follow(ctx, clientID, subs...); err != nil && h.running.Err() == nil {
		h.Log.Warn("a new subscription gets no messages from the store yet; will keep trying", "error", err)
	}
}

// followRestored is follow for a subscription that is older than all that the feed holds.
func (h *hook) followRestored(ctx context.Context, clientID string, sub packets.Subscription) error {
	if h.filters.add(clientID, sub, false) == nil || h.feed == nil {
		return nil
	}
	return h.feed.Add(ctx, patternOf(sub.Filter))
}

func (h *hook) unfollow(clientID, filter string) {
	if h.filters.remove(clientID, filter) && h.feed != nil {
		h.feed.Remove(patternOf(filter))
	}
}

// prepareFeed reads the store's subscriptions, to have them in an outage. Without the bridge, it stops an earlier server's feed from filling.
func (h *hook) prepareFeed(ctx context.Context) error {
	if h.feed != nil {
		h.feed.WantedElsewhere(ctx, feedName)
		return nil
	}
	queues, err := h.store.Queues(ctx)
	if slices.ContainsFunc(queues, func(q storage.Queue) bool { return q.Name == driver.FeedPrefix+feedName && len(q.Patterns) > 0 }) {
		_, err = h.store.Unsubscribe(ctx, driver.FeedPrefix+feedName)
	}
	return err
}

// closeFeed leaves the feed subscribed for the persistent sessions alone.
func (h *hook) closeFeed() {
	for _, clientID := range h.filters.clientIDs() {
		if s := h.session(clientID); s == nil || !s.live.Load() {
			for _, sub := range h.filters.subscriptionsOf(clientID) {
				h.unfollow(clientID, sub.Filter)
			}
		}
	}
	if err := h.feed.Close(); err != nil {
		h.Log.Warn("cannot end the subscriptions in the store that nobody needs; the next start will", "error", err)
	}
}

// routeFeed gives the subscribers what others have published.
func (h *hook) routeFeed(ctx context.Context, deliveries []*storage.Delivery) error {
	for limit := len(deliveries); len(deliveries) > 0; {
		group, err := h.groupFed(deliveries[:min(limit, len(deliveries))])
		if err == nil {
			err = h.storeFed(ctx, group)
		}
		switch {
		case err == nil:
			h.pushPatiently(group)
			deliveries = deliveries[len(group):]
		case errors.Is(err, errMemberGone):
		case !errors.Is(err, storage.ErrTooLarge) && !errors.Is(err, errUnprintable):
			return err
		case limit > 1:
			limit = 1 // to find the one at fault
		default:
			if err := deliveries[0].Reject(ctx, fmt.Sprintf("MQTT's subscribers cannot be sent it: %v", err)); err != nil {
				return err
			}
			deliveries = deliveries[1:]
		}
	}
	return nil
}

// groupFed chooses the recipients of as many of the first deliveries as fit one commit.
func (h *hook) groupFed(deliveries []*storage.Delivery) (group []*publication, _ error) {
	recipients, size := 0, int64(0)
	for _, d := range deliveries {
		if recipients >= maxFedRecipients || size >= maxFedBytes {
			break
		}
		pk := fromStore(d)
		m, err := h.newMessage(pk)
		if err != nil {
			return nil, err
		}
		p := &publication{change: change{unrefusable: true}, pk: pk, message: m, fed: d}
		if !isServersOwn(pk.TopicName) && !storage.Internal(private.Key{}).Expired(d) {
			h.chooseRecipients(p)
		}
		if len(p.recipients) > 0 && !isPrintable(pk.TopicName) {
			return nil, errUnprintable
		}
		group, recipients, size = append(group, p), recipients+len(p.recipients), size+m.size()*int64(min(len(p.recipients), maxCopies))
	}
	return group, nil
}

// storeFed does not give up on a commit that may have happened, since the backlogs would then never get its messages.
func (h *hook) storeFed(ctx context.Context, group []*publication) error {
	c := &change{hasRoom: true}
	for _, p := range group {
		c.batch.Ack(p.fed)
	}
	err := h.storeCopies(c, group...)
	if !errors.Is(err, storage.ErrOutcomeUnknown) {
		return err
	}
	for isOutage(err) && async.Sleep(ctx, checkInterval) {
		err = h.storeOne(c)
	}
	if errors.Is(err, storage.ErrLeaseLost) {
		return nil // the first try has acknowledged them
	}
	return err
}
