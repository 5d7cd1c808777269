package driver

import "strings"

const (
	// FeedPrefix begins the names of the queues through which Restante's brokers hear what others publish.
	FeedPrefix = "restante.feed/"
	// TemporaryFeedPrefix begins those that end with their broker. They are neither listed nor exported.
	TemporaryFeedPrefix = FeedPrefix + "temporary/"
	// FeedIDLength is that of the random text, in base 32, that follows [TemporaryFeedPrefix].
	FeedIDLength = 26
)

// IsFeed reports whether a queue is a temporary feed or MQTT's. Any other name with [FeedPrefix] is a user's.
func IsFeed(queue string) bool { return queue == FeedPrefix+"mqtt" || IsTemporaryFeed(queue) }

// IsTemporaryFeed asks for the whole form of the name, since the sweep deletes such a queue with its messages.
func IsTemporaryFeed(queue string) bool {
	id, found := strings.CutPrefix(queue, TemporaryFeedPrefix)
	return found && len(id) == FeedIDLength && strings.Trim(id, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567") == ""
}
