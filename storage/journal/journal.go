// Package journal puts the file store in front of a SQL store, for one active
// broker. A send returns once it is in the journal. A checkpoint moves to the
// database what is still unacknowledged, and Close moves everything.
//
// Until then a message is on the journal's disk alone, and is lost with it.
//
// # How it works
//
// Two tiers. Each message is in either the journal or the database, and all in the
// database are older than any in the journal. A claim on a queue with messages in both
// is planned once over both, so priorities and strict order stay exact. Records are in
// the database. So are the queues' settings, of which the journal keeps a copy.
//
// The checkpoint. It moves the oldest messages, leased or not, a chunk at a time: it writes
// the chunk to the database and then removes it from the journal. One mutex keeps
// other calls from the messages in between. After a crash or an unknown outcome the
// chunk's deliveries are frozen until it has been written again, which is safe because
// the database passes over the IDs that it has.
//
// Order keys. A hand-over cannot cross tiers, so a claim that meets an order key is served by one
// tier. The journal serves it if the database has nothing due and can hold no key of that queue.
// Otherwise everything moves first, unless the database's keys and the journal's holders have nothing
// in common. Between two claims a checkpoint may thus part a holder from the rest of its key.
//
// Fencing. Callers take their broker lock in the journal. The database's broker lock is
// held by the journal itself, and fences its writes there. That keeps out other journals.
// After an unknown outcome the journal takes the lock anew, so that the abandoned write
// cannot arrive late.
//
// Moved keys. Callers know a delivery in the journal by its key, and one in the database
// by its key negated. A delivery that moves while it has a holder gets a new key, which
// the journal remembers so that the holder can still settle it.
//
// Resends. An ID that the caller gave is looked up in the database before it is stored. A
// generated ID is not, unless a resend of the same message may have got there first.
//
// Outages. Sends with generated IDs need neither the mutex nor the database, so they go on
// until the journal is at its limit. Calls that need the database fail at once, until a
// probe in the background reaches it again.
package journal

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/file"
	"github.com/restante-mq/restante/storage/internal/location"
	"github.com/restante-mq/restante/storage/internal/tier"
)

// New returns an opener for a journal in front of what database opens, such as
// postgres.Open. Its stores can share a folder.
//
// The DSN is journal:PATH, a comma, and the database's DSN. The path may be
// followed by options, as in journal:messages?limit=10GiB,postgres://host/db:
//
//   - checkpoint is the time between checkpoints, 5s by default. Each moves what was there at the one before.
//   - limit is the size of the messages that the journal may hold, 1GiB by default.
//   - timeout is when a database that does not answer counts as down, 10s by default.
//   - cache, log and archive are the file store's.
func New(database driver.Opener) driver.Opener {
	return (&registry{openFolder: file.Shared(), openDatabase: database, byName: map[name]*journalDriver{}}).open
}

// SplitDSN returns the two halves of a journal's DSN, which the first comma separates.
func SplitDSN(dsn string) (folder, database string) {
	folder, database, _ = strings.Cut(dsn, ",")
	return folder, strings.TrimSpace(database)
}

type settings struct {
	folderDSN, databaseDSN, schema string
	checkpoint, timeout            time.Duration
	limit                          int64
}

func parse(config driver.Config) (settings, error) {
	s := settings{schema: config.Schema, checkpoint: 5 * time.Second, timeout: 10 * time.Second, limit: 1 << 30}
	folder, databaseDSN := SplitDSN(config.DSN)
	if databaseDSN == "" {
		return s, fmt.Errorf("%w: give a folder, a comma and the database, as in journal:messages,postgres://host/db", driver.ErrInvalid)
	}
	options := location.Options{
		"checkpoint": location.Duration(&s.checkpoint, 24*time.Hour), "timeout": location.Duration(&s.timeout, time.Hour),
		"limit": location.Size(&s.limit, 1<<10, 1<<50),
	}
	// The file store's sync option is withheld: unless each commit is synced, a crash could
	// bring back a message that has moved and been acknowledged.
	passed := url.Values{}
	for _, option := range []string{"cache", "log", "archive"} {
		options[option] = func(value string) error { passed.Set(option, value); return nil }
	}
	path, err := location.Parse(folder, "journal:", options)
	s.folderDSN, s.databaseDSN = "dir:"+path+"?"+passed.Encode(), databaseDSN
	return s, err
}

// registry has the drivers that one opener is running. Stores on the same partition share one.
type registry struct {
	openFolder, openDatabase driver.Opener

	mu     sync.Mutex
	byName map[name]*journalDriver
	// adopting is taken before the mutexes of two drivers, so that adoptions cannot deadlock.
	adopting sync.Mutex
}

type name struct {
	// folder is the random name stored in the journal's folder.
	folder    string
	partition driver.Partition
}

func (r *registry) open(ctx context.Context, config driver.Config) (driver.Driver, error) {
	d, err := r.join(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("opening the journal: %w", err)
	}
	return d, nil
}

// join returns the partition's running driver. If there is none it starts one, or
// for a read-only store returns a [view].
func (r *registry) join(ctx context.Context, config driver.Config) (driver.Driver, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	settings, err := parse(config)
	if err != nil {
		return nil, err
	}
	if err := r.checkDatabase(ctx, settings); err != nil {
		return nil, err
	}
	d := &journalDriver{registry: r, settings: settings, users: 1}
	if err := d.openJournal(ctx, config); err != nil {
		return nil, errors.Join(err, d.closeTiers())
	}
	if running := r.byName[d.name]; running != nil {
		if err := d.closeTiers(); err != nil {
			return nil, err
		}
		if running.settings != settings {
			return nil, fmt.Errorf("it is %w with another database or other options", driver.ErrInUse)
		}
		running.users++
		return running, nil
	}
	if d.database == nil {
		err = d.openDatabase(ctx, config)
	}
	var opened driver.Driver = d
	if err == nil && config.ReadOnly {
		opened, err = newView(ctx, d)
	} else if err == nil {
		err = d.start(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, d.closeTiers())
	}
	if !config.ReadOnly {
		r.byName[d.name] = d
	}
	return opened, nil
}

// checkDatabase refuses the database's DSN before the folder is made. Given a context that has ended,
// a SQL store's opener checks its configuration and goes no further.
func (r *registry) checkDatabase(ctx context.Context, s settings) error {
	ended, cancel := context.WithCancel(ctx)
	cancel()
	opened, err := openAs[tier.Sink](ended, r.openDatabase, "a SQL store", driver.Config{
		DSN: s.databaseDSN, Schema: s.schema, ReadOnly: true, SkipMigrations: true, Logger: slog.New(slog.DiscardHandler),
	})
	switch {
	case err == nil:
		return opened.Close()
	case errors.Is(err, driver.ErrInvalid):
		return err
	}
	return nil
}

// openJournal opens the database too if the identity is to be chosen, since that depends on both.
func (d *journalDriver) openJournal(ctx context.Context, config driver.Config) (err error) {
	d.config = config
	d.config.Hooks = nil
	folder := driver.Config{DSN: d.folderDSN, Partition: config.Partition, ReadOnly: config.ReadOnly, MaxExact: config.MaxExact, Logger: config.Logger}
	if config.Hooks != nil && config.Hooks.Choose != nil {
		folder.Hooks = &driver.Hooks{Choose: func(ctx context.Context, journal driver.Directory) (string, error) {
			return d.chooseIdentity(ctx, config, journal)
		}}
	}
	d.journal, err = openAs[tier.Source](ctx, d.registry.openFolder, "the file store", folder)
	if config.ReadOnly && errors.Is(err, driver.ErrNotFound) && d.database == nil {
		return fmt.Errorf("%w; if the journal is lost or new, read its database by that DSN alone", err)
	} else if err != nil {
		return err
	}
	status, err := d.journal.Status(ctx)
	d.name = name{status.Name, d.config.Partition}
	return unlessAbsent(err)
}

// chooseIdentity opens the database, and returns the identity that the store chose there.
func (d *journalDriver) chooseIdentity(ctx context.Context, config driver.Config, journal driver.Directory) (string, error) {
	hooks, choose := *config.Hooks, config.Hooks.Choose
	hooks.Choose = func(ctx context.Context, database driver.Directory) (_ string, err error) {
		d.config.Partition.Identity, err = choose(ctx, directory{Directory: database, journal: journal, isJournal: isAnyJournal})
		return d.config.Partition.Identity, err
	}
	config.Hooks = &hooks
	err := d.openDatabase(ctx, config)
	return d.config.Partition.Identity, err
}

func (d *journalDriver) openDatabase(ctx context.Context, config driver.Config) (err error) {
	config.DSN = d.databaseDSN
	d.database, err = openAs[tier.Sink](ctx, d.registry.openDatabase, "a SQL store", config)
	return err
}

// closeTiers closes those that have been opened.
func (d *journalDriver) closeTiers() error {
	var errs []error
	for _, tier := range []driver.Driver{d.journal, d.database} {
		if tier != nil {
			errs = append(errs, tier.Close())
		}
	}
	return errors.Join(errs...)
}

func openAs[T driver.Driver](ctx context.Context, open driver.Opener, what string, config driver.Config) (tier T, err error) {
	if open == nil {
		return tier, fmt.Errorf("%w: the opener of %s is nil", driver.ErrInvalid, what)
	}
	d, err := open(ctx, config)
	if err != nil {
		return tier, err
	}
	tier, suits := d.(T)
	if !suits {
		return tier, errors.Join(fmt.Errorf("%w: the opener is not that of %s", driver.ErrInvalid, what), d.Close())
	}
	return tier, nil
}

// Close moves everything to the database, once the last store has closed.
func (d *journalDriver) Close() error {
	d.registry.mu.Lock()
	defer d.registry.mu.Unlock()
	d.users--
	if d.users > 0 {
		return nil
	}
	if d.registry.byName[d.name] == d {
		delete(d.registry.byName, d.name)
	}
	return errors.Join(d.finish(), d.closeTiers())
}
