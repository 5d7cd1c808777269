package storagetest

import (
	"context"
	"slices"
	"strconv"
	"sync"

	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage"
)

// feeds are how a broker hears what others publish. Their marks rely on the order of an engine's keys.
type feeds struct{ *fixture }

// audience notes, for each of a feed's subscribers, what its mark lets through.
type audience struct {
	feeds
	feed  *storage.Feed
	mu    sync.Mutex
	marks []storage.FeedMark
	heard [][]string
}

func (f feeds) newAudience() *audience {
	a := &audience{feeds: f, feed: storage.Internal(private.Key{}).TemporaryFeed(f.store)}
	f.t.Cleanup(func() { f.must.NoError(a.feed.Close()) })
	return a
}

func (a *audience) join() {
	a.must.NoError(a.feed.Add(a.ctx, "news"))
	mark, err := a.feed.Mark(a.ctx)
	a.must.NoError(err)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.marks, a.heard = append(a.marks, mark), append(a.heard, nil)
}

func (a *audience) handle(ctx context.Context, deliveries []*storage.Delivery) error {
	a.mu.Lock()
	for _, d := range deliveries {
		for i, mark := range a.marks {
			if !mark.Excludes(d) {
				a.heard[i] = append(a.heard[i], string(d.Body))
			}
		}
	}
	a.mu.Unlock()
	return a.feed.Ack(ctx, deliveries)
}

// heardUntil returns what each subscriber has heard, once the latest has heard last.
func (a *audience) heardUntil(last string) (heard [][]string) {
	a.await("the feed has handed out "+last, func() bool {
		a.mu.Lock()
		defer a.mu.Unlock()
		heard = slices.Clone(a.heard)
		return slices.Contains(heard[len(heard)-1], last)
	})
	return heard
}

func (f feeds) announce(from *storage.Store, body string, level int) {
	_, err := from.Publish(f.ctx, "news", storage.Message{Body: []byte(body), Priority: storage.PriorityOf(level)})
	f.must.NoError(err)
}

func (f feeds) AMarkTellsABacklogFromWhatOvertakesIt() {
	a, other := f.newAudience(), f.open()
	a.join()
	f.announce(other, "early and low", 1)
	f.announce(other, "early and high", 8)
	a.join()
	f.announce(other, "late and highest", 9)
	a.join()
	f.announce(other, "last", 0)
	a.feed.Start(a.handle)
	f.must.Equal([][]string{
		{"late and highest", "early and high", "early and low", "last"}, {"late and highest", "last"}, {"last"},
	}, a.heardUntil("last"))
}

func (f feeds) SubscribersWhoJoinInMidFlowGetExactlyWhatFollows() {
	a, other := f.newAudience(), f.open()
	a.feed.Start(a.handle)
	var published []string
	const subscribers, between = 8, 3
	for i := range subscribers {
		a.join()
		for range between {
			published = append(published, strconv.Itoa(len(published)))
			f.announce(other, published[len(published)-1], 4)
		}
		if i%3 == 2 { // so that the feed empties, and its keys may be used again
			a.heardUntil(published[len(published)-1])
		}
	}
	for i, heard := range a.heardUntil(published[len(published)-1]) {
		f.must.Equal(published[i*between:], heard, "subscriber %d", i)
	}
}
