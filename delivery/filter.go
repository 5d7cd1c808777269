package delivery

import "github.com/restante-mq/restante/storage"

// filter says which of its topics' messages a subscriber gets. The zero value takes all.
type filter struct {
	// mark leaves out what others published before it subscribed, unless it is retroactive and that is kept.
	mark        storage.FeedMark
	retroactive bool
}

func (f *filter) takes(m *send, kept *history) bool {
	return m.fed == nil || !f.mark.Excludes(m.fed) || f.retroactive && kept.policyOf(m.Topic) >= 0
}
