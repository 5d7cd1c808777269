package storagetest

import (
	"fmt"
	"strings"
	"time"

	"github.com/restante-mq/restante/storage"
)

type selectors struct{ *fixture }

const inTheNorth, inTheSouth = "region = 'north'", "region = 'south'"

func (f *fixture) subscribeWhere(queue, pattern, selector string) {
	f.must.NoError(f.store.SubscribeWhere(f.ctx, queue, pattern, selector))
}

func fromRegion(region string) storage.Message {
	return storage.Message{Body: []byte(region), Headers: map[string]string{"region": region}}
}

func (f selectors) StoreOnlyWhatMatches() {
	f.subscribeWhere(queue, "news", inTheNorth)
	f.restart()
	f.must.Zero(f.publish("news", text("no region")).Queues)
	_, err := f.store.Publish(f.ctx, "news", fromRegion("south"), storage.Mandatory())
	f.must.ErrorIs(err, storage.ErrNoSubscribers)
	f.expectVacant()

	f.subscribe("all", "news")
	f.must.Equal(1, f.publish("news", fromRegion("south")).Queues)
	f.must.Equal(2, f.publish("news", fromRegion("north")).Queues)
	f.send(queue, "sent")
	f.expectDrained(queue, "north", "sent")
	f.expectDrained("all", "south", "north")
}

func (f selectors) SeeWhatTheStoreFillsIn() {
	f.subscribeWhere(queue, "news", fmt.Sprintf("JMSMessageID IS NOT NULL AND JMSTimestamp >= %d AND JMSPriority = 4 "+
		"AND JMSXGroupID = 'k' AND JMSDestination = 'topic://news'", time.Now().Add(-time.Hour).UnixMilli()))
	f.must.Equal(1, f.publish("news", storage.Message{Key: "k"}).Queues)
	f.must.Zero(f.publish("news", storage.Message{Key: "k", Timestamp: time.Unix(1, 0)}).Queues)
	f.must.Zero(f.publish("news", storage.Message{Key: "k", Priority: storage.PriorityOf(5)}).Queues)
}

func (f selectors) BelongToOnePattern() {
	f.subscribeWhere(queue, "a", inTheNorth)
	f.subscribeWhere(queue, "a.>", inTheSouth)
	f.subscribe(queue, "a\x01", "ab")
	f.subscribeWhere(queue, "*", inTheNorth)
	for _, region := range []string{"north", "south", "east"} {
		f.publish("a", fromRegion(region))
		f.publish("a.b", fromRegion(region))
	}
	f.publish("ab", fromRegion("west"))
	f.expectDrained(queue, "north", "south", "south", "west")

	f.must.NoError(f.store.RemovePattern(f.ctx, queue, "a"))
	f.must.Equal([]string{"*", "a\x01", "a.>", "ab"}, f.settings().Patterns)
	f.must.Equal(map[string]string{"*": inTheNorth, "a.>": inTheSouth}, f.settings().Selectors)
	f.expectNumber(0)(f.store.Unsubscribe(f.ctx, queue))
	f.subscribe(queue, "*")
	f.must.Nil(f.settings().Selectors)
}

func (f selectors) ChangeAtOnceInEveryStore() {
	other := f.on(f.open())
	for _, selector := range []string{"", inTheNorth, inTheSouth, inTheNorth, " "} {
		other.subscribeWhere(queue, "news", selector)
		f.must.Equal(selector != inTheSouth, f.publish("news", fromRegion("north")).Queues == 1, selector)
		f.must.Equal(selector != inTheNorth, f.publish("news", fromRegion("south")).Queues == 1, selector)
		f.must.Equal([]string{"news"}, f.settings().Patterns)
		f.must.Equal(strings.TrimSpace(selector), f.settings().Selectors["news"])
	}
}

func (f selectors) MissNothingWhileOthersChangeThem() {
	stores := []*storage.Store{f.store, f.open(), f.open()}
	f.race(stores, func(worker int, store *storage.Store) error {
		for i := range 5 {
			if err := store.SubscribeWhere(f.ctx, queue, "news", fmt.Sprintf("%s OR n = %d%d", inTheNorth, 1+worker, i)); err != nil {
				return err
			}
			if _, err := store.Publish(f.ctx, "news", fromRegion("north"), storage.Mandatory()); err != nil {
				return err
			}
		}
		return nil
	})
	f.expectCounts(counts{Ready: 15})
	f.must.Equal([]string{"news"}, f.settings().Patterns)
}

func (f selectors) AreKeptExactlyUpToTheLimit() {
	longest := "region = '\x00é\\%?:x'"
	longest += strings.Repeat(" ", storage.MaxSelector-len(longest))
	f.subscribeWhere(queue, "news", longest)
	f.must.ErrorIs(f.store.SubscribeWhere(f.ctx, queue, "news", longest+" "), storage.ErrTooLarge)
	f.must.ErrorIs(f.store.SubscribeWhere(f.ctx, queue, "news", "region ="), storage.ErrInvalid)
	f.restart()
	f.must.Equal(map[string]string{"news": longest}, f.settings().Selectors)
	f.must.Equal(1, f.publish("news", fromRegion("\x00é\\%?:x")).Queues)
}

func (f selectors) AreImportedUnlessThePatternIsThere() {
	f.subscribe(queue, "plain")
	f.subscribeWhere(queue, "shared", inTheNorth)
	line := `{"queue":{"name":%q,"subscriptions":["new","plain","shared"],"selectors":{%s}}}` + "\n"
	f.imported(fmt.Sprintf(line, queue, `"new":"a","plain":"b","shared":"c"`) + `{"end":{}}`)
	f.must.Contains(f.exported(), fmt.Sprintf(line, queue, `"new":"a","shared":"`+inTheNorth+`"`))
}

func (f selectors) AreAdoptedUnlessThePatternIsThere() {
	former := partitions(f).former()
	former.subscribe(queue, "bare", "ours")
	for _, pattern := range []string{"new", "plain", "shared"} {
		former.subscribeWhere(queue, pattern, inTheSouth)
	}
	f.subscribe(queue, "plain")
	f.subscribeWhere(queue, "ours", inTheNorth)
	f.subscribeWhere(queue, "shared", inTheNorth)
	f.expectNumber(0)(partitions(f).adopt())
	f.must.Equal([]string{"bare", "new", "ours", "plain", "shared"}, f.settings().Patterns)
	f.must.Equal(map[string]string{"new": inTheSouth, "ours": inTheNorth, "shared": inTheNorth}, f.settings().Selectors)
}
