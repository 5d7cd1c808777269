package mochi

import (
	"maps"
	"slices"
	"strings"
	"sync"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/restante-mq/restante/internal/topic"
	"github.com/restante-mq/restante/storage"
)

// filterIndex follows the server's subscriptions, for what mochi's own index cannot tell.
type filterIndex struct {
	mu       sync.RWMutex
	byClient map[string]map[string]*filterEntry
	// byShare has the members of each shared subscription, by client ID.
	byShare map[string]map[string]*filterEntry
	// byParent has the filters such as "a/+/#" under "a/+", whose topics mochi does not match to them.
	byParent topic.Tree[*filterEntry]
	parents  int
}

type filterEntry struct {
	clientID string
	sub      packets.Subscription
	// mark tells which of the feed's messages came before the subscription. While marking, all did.
	mark    storage.FeedMark
	marking bool
}

// shareOf returns the name of a shared subscription, or "" for a filter that is not shared.
func shareOf(filter string) string {
	if !mqtt.IsSharedFilter(filter) {
		return ""
	}
	return nameOf(filter)
}

// unshared returns a filter without its "$share/GROUP/".
func unshared(filter string) string {
	if mqtt.IsSharedFilter(filter) {
		_, filter, _ = strings.Cut(filter, "/")
		_, filter, _ = strings.Cut(filter, "/")
	}
	return filter
}

func filterMatches(filter, topicName string) bool {
	matched, _ := match(strings.Split(unshared(filter), "/"), keyOf(topicName))
	return matched
}

// parentPattern returns "" unless mochi fails to match the filter's parent level.
func (e *filterEntry) parentPattern() string {
	parent, found := strings.CutSuffix(unshared(e.sub.Filter), "/#")
	if !found || !strings.HasSuffix(parent, "+") || isInlineSubscriber(e.clientID) {
		return ""
	}
	return topic.PatternOf(parent)
}

// add returns the entry of a new subscription. It returns nil for one that only gets other options.
func (x *filterIndex) add(clientID string, sub packets.Subscription, marking bool) *filterEntry {
	x.mu.Lock()
	defer x.mu.Unlock()
	if e := x.byClient[clientID][sub.Filter]; e != nil {
		e.sub = sub
		return nil
	}
	e := &filterEntry{clientID: clientID, sub: sub, marking: marking}
	if share := shareOf(sub.Filter); share != "" {
		for _, member := range x.byShare[share] {
			if !member.marking { // the subscription is older than this member
				e.mark, e.marking = member.mark, false
				break
			}
		}
		putEntry(x.byShare, share, clientID, e)
	}
	putEntry(x.byClient, clientID, sub.Filter, e)
	if pattern := e.parentPattern(); pattern != "" {
		x.byParent.Add(pattern, e)
		x.parents++
	}
	return e
}

// remove reports whether there was such a subscription.
func (x *filterIndex) remove(clientID, filter string) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	e := x.byClient[clientID][filter]
	if e == nil {
		return false
	}
	deleteEntry(x.byClient, clientID, filter)
	deleteEntry(x.byShare, shareOf(filter), clientID)
	if pattern := e.parentPattern(); pattern != "" {
		x.byParent.Remove(pattern, e)
		x.parents--
	}
	return true
}

func putEntry(entries map[string]map[string]*filterEntry, outer, inner string, e *filterEntry) {
	if entries[outer] == nil {
		entries[outer] = map[string]*filterEntry{}
	}
	entries[outer][inner] = e
}

func deleteEntry(entries map[string]map[string]*filterEntry, outer, inner string) {
	delete(entries[outer], inner)
	if len(entries[outer]) == 0 {
		delete(entries, outer)
	}
}

func (x *filterIndex) setMark(entries []*filterEntry, mark storage.FeedMark) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, e := range entries {
		if e.marking {
			e.mark, e.marking = mark, false
		}
	}
}

// beganAfter reports whether a message of the feed was published before a subscription was made.
func (x *filterIndex) beganAfter(clientID, filter string, d *storage.Delivery) bool {
	x.mu.RLock()
	defer x.mu.RUnlock()
	e := x.byClient[clientID][filter]
	return e != nil && (e.marking || e.mark.Excludes(d))
}

func (x *filterIndex) clientIDs() []string {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return slices.Collect(maps.Keys(x.byClient))
}

func (x *filterIndex) members(share string) (clientIDs []string) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return slices.Collect(maps.Keys(x.byShare[share]))
}

func (x *filterIndex) subscriptionsOf(clientID string) (subs []packets.Subscription) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for _, e := range x.byClient[clientID] {
		subs = append(subs, e.sub)
	}
	return subs
}

// correct makes what mochi has found for a topic agree with the standard.
func (x *filterIndex) correct(found *mqtt.Subscribers, topicName string) {
	if strings.HasPrefix(topicName, "$") { // mochi lets a shared filter's first wildcard match it
		maps.DeleteFunc(found.Shared, func(filter string, _ map[string]packets.Subscription) bool { return !filterMatches(filter, topicName) })
	}
	x.mu.RLock()
	defer x.mu.RUnlock()
	if x.parents == 0 || topicName == "" {
		return
	}
	for _, e := range x.byParent.Match(topic.FromMQTT(topicName)) {
		switch filter := e.sub.Filter; {
		case !filterMatches(filter, topicName):
		case !mqtt.IsSharedFilter(filter):
			mergeInto(found.Subscriptions, e.clientID, e.sub)
		case found.Shared[filter] == nil:
			found.Shared[filter] = map[string]packets.Subscription{e.clientID: e.sub}
		default:
			found.Shared[filter][e.clientID] = e.sub
		}
	}
}

// mergeInto joins a subscription to a client's others, as mochi does for those that overlap.
func mergeInto(subs map[string]packets.Subscription, clientID string, sub packets.Subscription) {
	merged, has := subs[clientID]
	if !has {
		merged = sub
	}
	subs[clientID] = merged.Merge(sub)
}
