package storage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/internal/remedy"
	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/internal/committer"
	"github.com/restante-mq/restante/storage/internal/waker"
)

// Open connects to the engine at dsn, applies its migrations and returns the
// store of one partition. ctx bounds only the opening.
func Open(ctx context.Context, open Opener, dsn string, options Options) (*Store, error) {
	if open == nil {
		return nil, invalid("the opener is nil")
	}
	options, err := options.resolve()
	if err != nil {
		return nil, err
	}
	s := &Store{
		dsn:        dsn,
		options:    options,
		partition:  Partition{Broker: options.Broker, Identity: options.Identity.Name},
		consumers:  map[*Consumer]struct{}{},
		meter:      newMeter(),
		unsettled:  unsettled{ids: map[stringAddress]time.Time{}},
		maintained: maintained{byQueue: map[string][]*Maintenance{}, added: async.NewSignal(), removed: async.NewSignal()},
		routes:     routes{loading: async.NewMutex(), check: routeCheck{checking: async.NewMutex()}},
	}
	if err := s.connect(ctx, open); err != nil {
		return nil, err
	}
	s.alive, s.abort = context.WithCancel(context.WithoutCancel(ctx))
	s.running, s.stop = context.WithCancel(s.alive)
	s.committer = committer.Start(s.alive, committer.Config{Apply: s.apply, Retry: s.applyRetrying, Overlap: s.driver.OnServer()})
	if s.options.ReadOnly {
		return s, nil
	}
	w := waker.Waker{Driver: s.driver, Committer: s.committer, PollInterval: s.options.PollInterval, PollTimeout: s.options.CommitTimeout, Log: s.log}
	s.driverUsers.Go(func() { w.Poll(s.running) })
	s.driverUsers.Go(func() { w.Notify(s.alive) })
	if engine := s.driver.InProcess(); engine != nil {
		engine.Announce(s.isReceiving)
	} else {
		s.driverUsers.Go(s.announceRegularly)
	}
	if !s.options.DisableSweeper {
		s.driverUsers.Go(s.sweepRegularly)
	}
	return s, nil
}

// connect opens the driver, and sets the store's partition and its logger.
func (s *Store) connect(ctx context.Context, open Opener) (err error) {
	o := s.options
	config := driver.Config{
		DSN: s.dsn, Schema: o.Schema, Partition: s.partition, SkipMigrations: o.SkipMigrations || o.ReadOnly,
		ReadOnly: o.ReadOnly, AcceptDataLoss: o.AcceptDataLoss, Hooks: &driver.Hooks{},
		Logger: o.Logger.With("partition", s.partition.String()),
	}
	unconfigured := o.Identity.Source == FromHostName
	if unconfigured {
		config.Hooks.Choose, config.Logger = s.chooseIdentity, o.Logger.With("broker", o.Broker)
		config.Hooks.Rejoin = s.rejoin
	}
	approved := o.AcceptDataLoss || o.ReadOnly
	if !approved {
		config.Hooks.Check = func(ctx context.Context, engine driver.Examiner) error {
			approved = true
			return o.checkDurability(ctx, engine)
		}
	}
	s.driver, err = open(ctx, config)
	if errors.Is(err, ErrSchemaOld) {
		return fmt.Errorf("%w%s", err, s.target().Migrations())
	} else if err != nil {
		return err
	}
	s.log = o.Logger.With("partition", s.partition.String())
	if written := s.driver.Version(); written != driver.Version {
		err = invalid("the driver was written for version %d of package driver, and this release has version %d; "+
			"upgrade whichever is older", written, driver.Version)
	} else if !approved {
		err = o.checkDurability(ctx, s.driver)
	}
	if err == nil && o.ReadOnly {
		err = s.checkPartitionExists(ctx)
	}
	if err == nil && unconfigured {
		err = s.warnOfStranded(ctx)
	}
	if err != nil {
		return errors.Join(err, s.driver.Close())
	}
	return nil
}

func (s *Store) target() remedy.Target {
	return remedy.Target{
		DSN: s.dsn, SettingsFile: s.options.SettingsFile, Schema: s.options.Schema,
		Broker: s.partition.Broker, Identity: s.partition.Identity, AcceptDataLoss: s.options.AcceptDataLoss,
	}
}

// listedAtMost bounds the names in an error.
const listedAtMost = 20

// checkPartitionExists is for a read-only store, which does not create its partition.
// If there is none, it makes each read of it fail.
func (s *Store) checkPartitionExists(ctx context.Context) error {
	partitions, err := s.driver.Partitions(ctx)
	if err == nil && !slices.ContainsFunc(partitions, func(p PartitionInfo) bool { return p.Partition == s.partition }) {
		s.driver = missingPartition{Driver: s.driver, partition: s.partition, err: s.errMissing(partitions)}
	}
	return err
}

// errMissing says what the database has instead of the store's partition.
func (s *Store) errMissing(partitions []PartitionInfo) error {
	if len(partitions) == 0 {
		return fmt.Errorf("partition %q is %w: the database has no partitions", s.partition, ErrNotFound)
	}
	var names []string
	for _, p := range partitions[:min(len(partitions), listedAtMost)] {
		names = append(names, fmt.Sprintf("%q", p.Partition))
	}
	if rest := len(partitions) - len(names); rest > 0 {
		names = append(names, fmt.Sprintf("and %d more", rest))
	}
	return fmt.Errorf("partition %q is %w; the database has, as broker:identity, %s\nTo count their messages, run: %s",
		s.partition, ErrNotFound, strings.Join(names, ", "), s.target().Command("partitions list"))
}

// missingPartition is the driver of a partition that does not exist.
type missingPartition struct {
	driver.Driver
	partition Partition
	err       error
}

func (m missingPartition) Browse(context.Context, driver.Query) (driver.Page, error) {
	return driver.Page{}, m.err
}

func (m missingPartition) Records(context.Context, driver.RecordQuery) (driver.RecordPage, error) {
	return driver.RecordPage{}, m.err
}

func (m missingPartition) HeldKeys(context.Context, string, driver.Bounds) (driver.HeldKeyPage, error) {
	return driver.HeldKeyPage{}, m.err
}

func (m missingPartition) CountRecords(context.Context, driver.Selection) (int, error) {
	return 0, m.err
}

func (m missingPartition) Mark(context.Context) (driver.Mark, error) { return driver.Mark{}, m.err }

func (m missingPartition) Collections(ctx context.Context, partition Partition) ([]CollectionStats, error) {
	if partition == m.partition {
		return nil, m.err
	}
	return m.Driver.Collections(ctx, partition)
}

func (m missingPartition) Catalog(context.Context, driver.QueueFilter) (driver.Catalog, error) {
	return driver.Catalog{}, m.err
}

func (m missingPartition) Stats(ctx context.Context, partition Partition, query driver.StatsQuery) ([]driver.QueueStats, error) {
	if partition == m.partition {
		return nil, m.err
	}
	return m.Driver.Stats(ctx, partition, query)
}
