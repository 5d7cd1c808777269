package storagetest

import (
	"context"
	"errors"
	"fmt"
	"io"

	"golang.org/x/sync/errgroup"

	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
)

// hostOptions are those of a process on a host that is given no identity.
func (f partitions) hostOptions(host string) storage.Options {
	options := f.options(f.partition(host))
	options.Identity.Source = storage.FromHostName
	return options
}

func (f partitions) onHost(host string) *fixture {
	f.t.Helper()
	return f.on(f.openWith(f.database.Open, f.hostOptions(host)))
}

func (f partitions) expectChoice(host, identity string) {
	f.t.Helper()
	f.must.Equal(f.partition(identity), f.onHost(host).store.Partition(), "the choice of %s", host)
}

func (f partitions) expectRefusal(host string, inUse ...string) {
	f.t.Helper()
	before := f.ownPartitions()
	_, err := storage.Open(f.ctx, f.database.Open, f.database.DSN, f.hostOptions(host))
	f.must.ErrorIs(err, storage.ErrAmbiguousIdentity)
	var refusal *storage.IdentityError
	f.must.ErrorAs(err, &refusal)
	f.must.Equal(inUse, refusal.InUse)
	f.must.Equal(before, f.ownPartitions())
}

func (f partitions) AreSharedByHostsThatStartTogether() {
	stores := make([]*storage.Store, 8)
	var opening errgroup.Group
	for i := range stores {
		opening.Go(func() (err error) {
			stores[i], err = storage.Open(f.ctx, f.database.Open, f.database.DSN, f.hostOptions(fmt.Sprint("host-", i)))
			return err
		})
	}
	err := opening.Wait()
	chosen := map[storage.Partition]bool{}
	for _, store := range stores {
		if store != nil {
			f.closeAtEnd(store)
			chosen[store.Partition()] = true
		}
	}
	f.must.NoError(err)
	f.must.Len(chosen, 1)
	f.must.Len(f.ownPartitions(), 2)
}

func (f partitions) AreJoinedWhateverTheyHoldAndWhateverComesLater() {
	f.openAs("api") // as a release leaves one whose every command created it
	worker := f.onHost("worker")
	f.must.Equal(storage.Identity{Name: "worker", Source: storage.FromHostName}, worker.store.Identity())
	api := f.onHost("api")
	f.must.Equal(storage.Identity{Name: "worker", Source: storage.FromDatabase}, api.store.Identity())
	api.send(queue, "a")
	worker.expectDrained(queue, "a")

	f.send(queue, "under a given identity")
	f.expectChoice("rebuilt", "worker")
	f.expectChoice("api", "worker")
}

func (f partitions) AreKeptByTheirHostsAndNotGuessedAmong() {
	a, b := f.on(f.openAs("a")), f.on(f.openAs("b"))
	a.send(queue, "a")
	b.send(queue, "b")
	f.expectRefusal("c", "a", "b")
	b.expectDrained(queue, "b")
	f.expectRefusal("c", "a", "b")
	f.expectChoice("a", "a")
	f.expectRefusal("c", "a", "b")
	f.expectChoice("b", "b")

	f.expectNumber(0)(a.store.Adopt(f.ctx, f.partition("b")))
	a.expectDrained(queue, "a")
	f.expectChoice("c", "a")
	f.expectChoice("b", "a")
}

func (f partitions) AreKeptByAHostThatHasStoredThereSince() {
	f.expectChoice("a", "a")
	b := f.on(f.openAs("b"))
	b.send(queue, "b")
	f.expectChoice("b", "b")
	b.expectDrained(queue, "b")
	f.expectChoice("b", "b")
	f.expectChoice("a", "a")
}

func (f partitions) AreFollowedToTheirAdopter() {
	f.former().send(queue, "a")
	f.expectNumber(1)(f.adopt())
	f.expectDrained(queue, "a")
	f.expectChoice("former", ownIdentity)
	f.expectChoice("new", ownIdentity)
}

// The wrapper hides the directory, so the adoption leaves only what it does to the queues.
func (f partitions) AreNotInUseOnceAdoptedByAnyRelease() {
	former := f.former()
	former.send(queue, "a")
	f.must.NoError(former.store.Close())
	adopter := f.on(f.openWith(func(ctx context.Context, config driver.Config) (driver.Driver, error) {
		d, err := f.database.Open(ctx, config)
		return struct{ driver.Driver }{d}, err
	}, f.options(f.partition("adopter"))))
	f.expectNumber(1)(adopter.store.Adopt(f.ctx, f.partition("former")))
	adopter.expectDrained(queue, "a")
	f.expectChoice("former", "adopter")
}

func (f partitions) AreNotJoinedOnceDestroyed() {
	f.must.NoError(f.onHost("first").store.Destroy(f.ctx))
	f.expectChoice("second", "second")
}

func (f partitions) reader(options storage.Options) *storage.Store {
	f.t.Helper()
	options.ReadOnly = true
	store, err := storage.Open(f.ctx, f.database.Open, f.database.DSN, options)
	f.must.NoError(err)
	f.t.Cleanup(func() { f.must.NoError(store.Close()) })
	return store
}

func (f partitions) AreNeitherCreatedNorChosenByLooking() {
	for _, options := range []storage.Options{f.options(f.partition("mistyped")), f.hostOptions("operator")} {
		store := f.reader(options)
		_, err := store.Stats(f.ctx)
		f.must.ErrorIs(err, storage.ErrNotFound)
		_, err = store.Queues(f.ctx)
		f.must.ErrorIs(err, storage.ErrNotFound)
		f.must.Len(f.on(store).ownPartitions(), 1)
	}
	f.expectChoice("worker", "worker")
}

func (f partitions) KeepNothingOfATrialWrite() {
	f.send(queue, "a")
	for _, identity := range []string{ownIdentity, "missing"} {
		store := f.reader(f.options(f.partition(identity)))
		if err := storage.Internal(private.Key{}).TryWrite(f.ctx, store); !errors.Is(err, errors.ErrUnsupported) {
			f.must.NoError(err)
		}
		partitions, err := store.Partitions(f.ctx)
		f.must.NoError(err)
		for _, p := range partitions {
			f.must.NotEqual(f.partition("missing"), p.Partition)
		}
		f.must.NoError(store.Close())
	}
	f.must.Equal([]counts{{Name: queue, Ready: 1}}, f.stats())
	f.expectDrained(queue, "a")
}

func (f partitions) AreReadButNotWrittenWhenReadOnly() {
	f.send(queue, "a")
	f.set(collection, named("r"))
	store := f.reader(f.options(f.partition(ownIdentity)))
	f.must.Equal([]counts{{Name: queue, Ready: 1}}, f.on(store).stats())
	f.on(store).expectRecords([]string{"r"})

	for name, err := range map[string]error{
		"send":      errorOf(store.Send(f.ctx, queue, storage.Message{})),
		"receive":   errorOf(store.Receive(f.ctx, queue)),
		"purge":     errorOf(store.Purge(f.ctx, queue)),
		"sweep":     errorOf(store.Sweep(f.ctx)),
		"adopt":     errorOf(store.Adopt(f.ctx, f.partition("former"))),
		"lock":      errorOf(store.Lock(f.ctx, storage.LockOptions{})),
		"subscribe": store.Subscribe(f.ctx, queue, "news"),
	} {
		f.must.ErrorIs(err, storage.ErrReadOnly, name)
	}
	if done, err := store.Export(f.ctx, io.Discard, storage.TransferOptions{}); err == nil {
		f.must.Equal(1, done.Messages)
	} else {
		f.must.Equal(errorOf(f.store.Export(f.ctx, io.Discard, storage.TransferOptions{})), err)
	}
	f.must.ErrorIs(store.Destroy(f.ctx), storage.ErrReadOnly)
	f.expectDrained(queue, "a")
}
