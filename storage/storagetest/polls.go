package storagetest

import (
	"crypto/rand"

	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
)

// onDriver opens another store, and returns it with its driver.
func (f *fixture) onDriver() (*fixture, driver.Driver) {
	var engine driver.Driver
	store := f.openWrapped(func(d driver.Driver) driver.Driver {
		engine = d
		return d
	})
	return f.on(store), engine
}

func (f controls) HeadsAreOfTheQueuesNamed() {
	own, d := f.onDriver()
	own.sendTo([]string{"ready", "leased", "paused", "other"}, text("now"))
	own.sendTo([]string{"ready", "delayed"}, storage.Message{Delay: never})
	own.take("leased")
	f.must.NoError(own.store.Pause(f.ctx, "paused"))

	heads, err := d.Heads(f.ctx, []string{"ready", "unknown", "paused", "leased", "delayed"})
	f.must.NoError(err)
	for i := range heads {
		f.must.Equal(heads[i].Lane != driver.Ready, heads[i].In > 0, "%+v", heads[i])
		heads[i].In = 0
	}
	f.must.ElementsMatch([]driver.Head{
		{Queue: "ready", Lane: driver.Ready}, {Queue: "ready", Lane: driver.Delayed},
		{Queue: "delayed", Lane: driver.Delayed}, {Queue: "leased", Lane: driver.InFlight},
	}, heads)
	heads, err = d.Heads(f.ctx, []string{})
	f.must.NoError(err)
	f.must.Empty(heads)
}

func (f controls) ACatalogIsOfTheQueuesPicked() {
	own, d := f.onDriver()
	own.sendTo([]string{"a", "a%", "a%é", "ab", "A%", "b"}, text("now"))
	own.subscribe("a%é", "news", "sport")
	own.subscribe("b", "weather")
	all, err := d.Catalog(f.ctx, driver.QueueFilter{})
	f.must.NoError(err)
	byName := map[string]driver.Queue{}
	for _, q := range all.Queues {
		byName[q.Name] = q
	}
	expect := func(filter driver.QueueFilter, want ...string) {
		got, err := d.Catalog(f.ctx, filter)
		f.must.NoError(err)
		f.must.Equal(all.Version, got.Version)
		f.must.Len(got.Queues, len(want), "%+v", filter)
		for i, name := range want {
			f.must.Equal(byName[name], got.Queues[i])
		}
	}
	expect(driver.Named())
	expect(driver.Named("b", "unknown", "a%é", "a"), "a", "a%é", "b")
	expect(driver.QueueFilter{Prefix: "a%"}, "a%", "a%é")
	expect(driver.QueueFilter{Prefix: "c"})
}

func (m meter) addOccupiedQueues(n int) {
	m.sendTo(ofKey(rand.Text(), n/5), text("waiting"))
}

// tryPolls measures what an idle store asks about the queue that it has in use.
func (m meter) tryPolls() costs {
	f, d := m.onDriver()
	spent := costs{
		costOfPoll:     m.cost(func() { f.must.NoError(errorOf(d.Heads(f.ctx, []string{queue}))) }),
		costOfSettings: m.cost(func() { f.must.NoError(errorOf(d.Catalog(f.ctx, driver.Named(queue)))) }),
	}
	f.must.NoError(f.store.Close())
	return spent
}
