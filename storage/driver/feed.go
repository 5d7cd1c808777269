package driver

import "strings"

const (
	// FeedPrefix begins the names of the queues through which Restante's brokers hear what others publish.
	FeedPrefix = "restante.feed/"
	// TemporaryFeedPrefix begins those that end with their broker. They are neither listed nor exported.
	TemporaryFeedPrefix = FeedPrefix + "temporary/"
)

// IsFeed reports whether a queue's name has [FeedPrefix].
func IsFeed(queue string) bool { return strings.HasPrefix(queue, FeedPrefix) }

// IsTemporaryFeed reports whether a queue's name has [TemporaryFeedPrefix].
func IsTemporaryFeed(queue string) bool { return strings.HasPrefix(queue, TemporaryFeedPrefix) }
