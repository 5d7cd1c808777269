package ordered

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage/driver"
)

// Users are all the drivers of an engine that no other process can write. The zero value has none.
type Users struct {
	mu  sync.Mutex
	all []*user
}

// user is one driver's engine, and its [driver.InProcess].
type user struct {
	Engine
	users *Users

	// The mutex of users guards the rest.
	partition driver.Partition
	written   async.Broadcast
	receiving func() bool
}

// Open is [Open] for a driver that has [driver.InProcess]. All writes to the engine must come through such drivers.
func (us *Users) Open(ctx context.Context, engine Engine, config driver.Config) (*Driver, error) {
	u := &user{Engine: engine, users: us}
	d, err := Open(ctx, u, config)
	if err != nil {
		return nil, err
	}
	us.mu.Lock()
	defer us.mu.Unlock()
	d.user, u.partition, us.all = u, d.partition, append(us.all, u)
	return d, nil
}

func (d *Driver) InProcess() driver.InProcess {
	if d.user == nil {
		return nil
	}
	return d.user
}

func (u *user) Close() error {
	u.users.mu.Lock()
	u.users.all = slices.DeleteFunc(u.users.all, func(other *user) bool { return other == u })
	u.users.mu.Unlock()
	return u.Engine.Close()
}

func (u *user) Update(ctx context.Context, write func(Writer) error) error {
	var noting notingWriter
	err := u.Engine.Update(ctx, func(w Writer) error {
		noting.Writer = w
		return write(&noting)
	})
	if noting.wrote {
		u.users.mu.Lock()
		defer u.users.mu.Unlock()
		for _, other := range u.users.all {
			other.written.Send()
		}
	}
	return err
}

// notingWriter notes whether an update has written anything.
type notingWriter struct {
	Writer
	wrote bool
}

func (w *notingWriter) Set(key string, head, tail []byte) error {
	w.wrote = true
	return w.Writer.Set(key, head, tail)
}

func (w *notingWriter) Delete(key string) error {
	w.wrote = true
	return w.Writer.Delete(key)
}

func (u *user) Lull(ctx context.Context) (driver.Lull, error) {
	u.users.mu.Lock()
	written := u.written.Next() // first, so that a write is either seen below or ends the lull
	u.users.mu.Unlock()
	return view(ctx, u.Engine, u.partition, func(t *tx) driver.Lull { return driver.Lull{Written: written, Until: t.nextEvent()} })
}

// nextEvent returns [driver.Lull.Until].
func (t *tx) nextEvent() (next time.Time) {
	indexes := []string{t.prefix + deliveryExpiryTable, t.prefix + recordExpiryTable, t.prefix + rememberedExpiryTable}
	for _, lane := range []driver.Lane{driver.Delayed, driver.InFlight} {
		start := t.laneStart(lane)
		rest := under(start)
		for first := t.keys(rest, 1); len(first) > 0; first = t.keys(rest, 1) {
			queue := firstNumber(first[0][len(start):])
			indexes, rest.From = append(indexes, t.lanePrefix(lane, queue)), t.lanePrefix(lane, queue+1)
		}
	}
	for _, index := range indexes {
		for _, key := range t.keys(Range{From: upTo(index, t.now).To, To: under(index).To}, 1) {
			if at := time.UnixMicro(firstNumber(key[len(index):])); next.IsZero() || at.Before(next) {
				next = at
			}
		}
	}
	return next
}

func (u *user) Announce(receiving func() bool) {
	u.users.mu.Lock()
	defer u.users.mu.Unlock()
	u.receiving = receiving
}

// noteConsumers marks the partitions that a user of the engine is receiving from.
func (us *Users) noteConsumers(infos []driver.PartitionInfo) {
	us.mu.Lock()
	defer us.mu.Unlock()
	for _, u := range us.all {
		i := slices.IndexFunc(infos, func(info driver.PartitionInfo) bool { return info.Partition == u.partition })
		if i >= 0 && u.receiving != nil && u.receiving() {
			infos[i].HasConsumer = true
		}
	}
}
