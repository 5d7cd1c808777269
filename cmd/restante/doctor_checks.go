package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/restante-mq/restante/factory/builtin"
	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
)

// maxUnswept is about what may expire between two sweeps of a healthy store.
const maxUnswept = 1000

// run makes the checks in order, and returns the error that keeps it from going on.
func (d *doctor) run(ctx context.Context) error {
	if usable, err := d.checkSchema(ctx); err != nil || !usable {
		return err
	}
	store, ambiguous, err := d.openToInspect(ctx)
	if err != nil {
		return err
	}
	defer store.Close()
	d.note(healthy, "connection", "the "+d.connection.Driver+" store answers", "")
	checks := []func(context.Context, *storage.Store) error{
		d.checkPartitions, d.checkSettings, d.checkReplication, d.checkWrite, d.checkQueues, d.checkRows,
	}
	if ambiguous != nil {
		d.note(serious, "identity", "none is given, and several are in use: "+quoteSome(ambiguous.InUse),
			"name one with --identity, or adopt the others into it; to count their messages, run: "+d.target(d.connection).Command("partitions list"))
		checks = []func(context.Context, *storage.Store) error{d.checkSettings, d.checkWrite}
	} else {
		d.checkIdentity(store.Identity())
	}
	for _, check := range checks {
		if err := check(ctx, store); err != nil {
			return err
		}
	}
	return nil
}

func (d *doctor) checkSchema(ctx context.Context) (usable bool, _ error) {
	dialect, dsn := builtin.DialectOf(d.connection)
	if dialect == nil {
		return true, nil // this store has no schema, or opening it will say what is wrong
	}
	status, err := dialect.Status(ctx, driver.Config{DSN: dsn, Schema: d.connection.Schema, Logger: d.log})
	version := fmt.Sprintf("version %d, and this program has %d", status.Current, status.Latest)
	migrate := "run: " + d.target(d.connection).Command("migrate up")
	switch {
	case err != nil:
		return false, err
	case status.Current == 0:
		d.note(serious, "schema", d.describeAbsence(ctx), "if it is the right database, "+migrate)
	case status.OldestCode > status.Latest:
		d.note(serious, "schema", version+", which is too old for it", "upgrade restante")
	case status.Current < status.Latest:
		d.note(serious, "schema", version, migrate)
	default:
		d.note(healthy, "schema", version, "")
		return true, nil
	}
	return false, nil
}

// describeAbsence is for a database without our tables. The error from opening it names the stores that do exist.
func (d *doctor) describeAbsence(ctx context.Context) string {
	store, _, err := d.openToInspect(ctx)
	if err == nil {
		err = errors.Join(errors.New("the store has only just been created"), store.Close())
	}
	return err.Error()
}

func (d *doctor) checkIdentity(identity storage.Identity) {
	source := map[storage.IdentitySource]string{
		"":                   "from --identity",
		storage.FromSettings: "from the settings file",
		storage.FromHostName: "from the host name",
		storage.FromDatabase: "which the broker's other processes use",
	}[identity.Source]
	d.note(healthy, "identity", fmt.Sprintf("%q, %s", identity.Name, cmp.Or(source, "from $"+string(identity.Source))), "")
}

// checkPartitions finds messages and records under the broker's other identities. One that holds a lock or
// a lease, or has a consumer, is a second installation. Any other may be a former identity.
func (d *doctor) checkPartitions(ctx context.Context, store *storage.Store) error {
	partitions, err := store.Partitions(ctx)
	before := len(d.findings)
	for _, p := range partitions {
		if p.Broker != store.Partition().Broker || p.Partition == store.Partition() || !p.Occupied || p.HasConsumer || p.LockOwner != "" {
			continue
		}
		if err := d.checkOtherPartition(ctx, store, p.Partition); err != nil && !errors.Is(err, storage.ErrNotFound) {
			return err
		}
	}
	if err == nil && len(d.findings) == before {
		d.note(healthy, "partitions", "no other identity of this broker has left messages or records", "")
	}
	return err
}

func (d *doctor) checkOtherPartition(ctx context.Context, store *storage.Store, other storage.Partition) error {
	queues, collections, err := contentsOf(ctx, store, other)
	n := countsOf(queues...)
	if err != nil || n.Leased > 0 && !n.Estimated.Leased {
		return err
	}
	v, held := warning, []string(nil)
	if pending := n.Ready + n.Delayed; pending > 0 {
		v, held = serious, append(held, about(pending, n.Estimated.Ready || n.Estimated.Delayed, "pending message"))
	}
	if n.Dead > 0 {
		held = append(held, about(n.Dead, n.Estimated.Dead, "dead letter"))
	}
	if records, estimated := recordsIn(collections); records > 0 {
		held = append(held, about(records, estimated, "record"))
	}
	if len(held) > 0 {
		d.note(v, "partitions", fmt.Sprintf("%q holds %s that this identity cannot see, and nobody is at work on it", other, strings.Join(held, " and ")),
			"if it is a former identity, run: "+commandOn(store, "partitions adopt", other.Identity))
	}
	return nil
}

func (d *doctor) checkSettings(ctx context.Context, store *storage.Store) error {
	findings, err := store.Examine(ctx)
	for _, f := range findings {
		v := warning
		if f.Serious {
			v = serious
		}
		d.note(v, "settings", fmt.Sprintf("%s is %q: %s", f.Setting, f.Value, f.Risk), f.Remedy)
	}
	switch {
	case d.connection.Driver == "Memory":
		d.note(serious, "settings", "the memory store loses everything when its process ends", "choose another store")
	case err == nil && len(findings) == 0:
		d.note(healthy, "settings", "commits are synced, and the largest message fits", "")
	}
	return err
}

// checkWrite gets only half of the time that is left, since a commit may wait for a standby for ever.
func (d *doctor) checkWrite(ctx context.Context, store *storage.Store) error {
	deadline, _ := ctx.Deadline()
	patience := time.Until(deadline) / 2
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	switch err := storage.Internal(private.Key{}).TryWrite(limited, store); {
	case err == nil:
		d.note(healthy, "write", "a trial write succeeded, and left nothing behind", "")
	case ctx.Err() != nil:
		return err
	case d.connection.Driver == "Memory":
	case errors.Is(err, errors.ErrUnsupported):
		d.note(warning, "write", "none was tried: "+err.Error(), "correct the settings above, and run doctor again")
	case limited.Err() != nil:
		d.note(serious, "write", fmt.Sprintf("a trial write was not confirmed within %v", patience.Round(time.Second/10)),
			"look for a synchronous standby that is away, or a lock on the store's tables")
	default:
		d.note(serious, "write", "a trial write failed: "+err.Error(),
			"see that the DSN leads to the primary, that it takes writes and has room, and that the user may read, add, change and delete")
	}
	return nil
}

// checkReplication never warns, since how much a failover may lose is the operator's choice.
func (d *doctor) checkReplication(ctx context.Context, store *storage.Store) error {
	replication, err := store.Replication(ctx)
	switch {
	case err != nil || replication.Setup == "":
	case replication.Loss == "":
		d.note(healthy, "replication", replication.Setup+". A failover loses nothing confirmed", "")
	default:
		d.note(healthy, "replication", replication.Setup+". A failover could lose: "+replication.Loss, "")
	}
	return err
}

func (d *doctor) checkQueues(ctx context.Context, store *storage.Store) error {
	queues, collections, err := contentsOf(ctx, store, store.Partition())
	if err != nil && !errors.Is(err, storage.ErrNotFound) {
		return err
	}
	if records, estimated := recordsIn(collections); records > 0 {
		d.note(healthy, "records", about(records, estimated, "record")+" in "+count(len(collections), "collection"), "")
	} else if len(queues) == 0 {
		d.note(warning, "queues", fmt.Sprintf("%q has no queue and no record", store.Partition()),
			"unless it is new, check the DSN, --broker and the identity; to list the partitions, run: "+commandOn(store, "partitions list"))
	}
	unswept, estimated := 0, false
	for _, q := range queues {
		unswept, estimated = unswept+q.Unswept, estimated || q.Estimated.Unswept
	}
	if text := about(unswept, estimated, "expired message") + " not yet reclaimed"; unswept > maxUnswept {
		d.note(warning, "sweep", text, "keep a process open that has its sweeper on, or run: "+commandOn(store, "sweep"))
	} else {
		d.note(healthy, "sweep", text, "")
	}
	return nil
}

// checkRows is a dry run of repair. That reads every message, so it gets only half of the time that is left.
func (d *doctor) checkRows(ctx context.Context, store *storage.Store) error {
	if dialect, _ := builtin.DialectOf(d.connection); dialect == nil {
		return nil // only a SQL store has rows
	}
	deadline, _ := ctx.Deadline()
	limited, cancel := context.WithTimeout(ctx, time.Until(deadline)/2)
	defer cancel()
	damage, err := store.Repair(limited, storage.RepairOptions{DryRun: true})
	cutShort := errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil
	switch {
	case err != nil && !cutShort:
		return err
	case damage.Found() && cutShort:
		d.note(serious, "rows", "at least "+describeDamage(damage), "run: "+commandOn(store, "repair"))
	case damage.Found():
		d.note(serious, "rows", describeDamage(damage), "run: "+commandOn(store, "repair"))
	case cutShort:
		d.note(warning, "rows", fmt.Sprintf("there was time to examine only %s", count(damage.Examined, "message")),
			"to examine them all, run: "+commandOn(store, "repair --dry-run"))
	case damage.Doubtful > 0:
		d.note(warning, "rows", describeDoubtful(damage)+", unless an import brought them",
			"add --queue NAME for each queue that is missing, and run: "+commandOn(store, "repair"))
	default:
		d.note(healthy, "rows", "no message is cut off from its queue", "")
	}
	return nil
}
