package transfer

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/internal/exportfile"
)

// Export is storage.Store.Export.
func Export(ctx context.Context, s *Store, w io.Writer, options Options) (Result, error) {
	e := newExporter(s, w, exportfile.Header{ID: rand.Text()}, options)
	err := e.run(ctx)
	return e.done, cmp.Or(err, e.done.damage())
}

type exporter struct {
	store   *Store
	options Options
	out     *exportfile.Writer
	// header's time, unless it is given, is that of the first chunk.
	header exportfile.Header
	// policies is nil until the header and the queues are written.
	policies map[string]driver.Policy
	done     Result
}

func newExporter(s *Store, w io.Writer, header exportfile.Header, options Options) *exporter {
	header.Version, header.Partition = exportfile.Version, s.Partition.String()
	return &exporter{store: s, options: options, out: exportfile.NewWriter(w), header: header}
}

func (e *exporter) run(ctx context.Context) (err error) {
	e.done.Expected, err = read(ctx, e.store, e.countDeliveries)
	if err != nil {
		return err
	}
	messages, rememberedIDs, records := e.store.Driver.Export()
	for _, next := range []driver.ChunkReader{messages, rememberedIDs, records} {
		for more := true; more; {
			chunk, err := read(ctx, e.store, next)
			if err == nil && e.policies == nil {
				err = e.writeStart(ctx, chunk.Now)
			}
			if err == nil {
				err = e.writeChunk(ctx, chunk)
			}
			if err != nil {
				return err
			}
			e.done.setCounts(e.out.Counts)
			e.options.Progress(e.done)
			more = chunk.More
		}
	}
	if !e.options.Force {
		if _, err := read(ctx, e.store, e.countDeliveries); err != nil {
			return err
		}
	}
	return e.out.End()
}

// countDeliveries also refuses a partition that is in use, unless the export is forced.
func (e *exporter) countDeliveries(ctx context.Context) (deliveries int, _ error) {
	own := e.store.Partition
	partitions, err := e.store.Driver.Partitions(ctx)
	if err != nil {
		return 0, err
	}
	for _, p := range partitions {
		if p.Partition == own && p.LockOwner != "" && !e.options.Force {
			return 0, fmt.Errorf("partition %q is %w: %q holds its broker lock", own, driver.ErrInUse, p.LockOwner)
		}
	}
	queues, err := e.store.Driver.Stats(ctx, own, driver.StatsQuery{Exact: true})
	for _, q := range queues {
		if driver.IsTemporaryFeed(q.Name) {
			continue
		}
		if q.Leased > 0 && !e.options.Force {
			return 0, fmt.Errorf("partition %q is %w: a consumer holds a lease in queue %q", own, driver.ErrInUse, q.Name)
		}
		deliveries += q.Ready + q.Leased + q.Delayed + q.Dead
	}
	return deliveries, err
}

// writeStart writes the header and the queues.
func (e *exporter) writeStart(ctx context.Context, now time.Time) error {
	catalog, err := read(ctx, e.store, func(ctx context.Context) (driver.Catalog, error) {
		return e.store.Driver.Catalog(ctx, driver.QueueFilter{})
	})
	if err != nil {
		return err
	}
	e.header.Deliveries = e.done.Expected
	if e.header.Time.IsZero() {
		e.header.Time = exportfile.Time{Time: now}
	}
	if err := e.out.Write(exportfile.Line{Header: &e.header}); err != nil {
		return err
	}
	e.policies = map[string]driver.Policy{}
	for _, q := range catalog.Queues {
		if driver.IsTemporaryFeed(q.Name) {
			continue
		}
		e.policies[q.Name] = q.Policy
		if err := e.out.Write(exportfile.Line{Queue: queueLine(q)}); err != nil {
			return err
		}
	}
	return nil
}

// writeChunk leaves out what is damaged, which in another store would pass for whole.
func (e *exporter) writeChunk(ctx context.Context, chunk driver.Chunk) (err error) {
	const leavingOut = "leaving out of the export what cannot be read"
	if chunk.Damaged > 0 {
		e.done.Damaged += chunk.Damaged
		e.store.Log.ErrorContext(ctx, leavingOut, "count", chunk.Damaged, "remedy", e.store.DoctorCommand)
	}
	write := func(line exportfile.Line, damage error) {
		if damage != nil {
			e.done.Damaged++
			e.store.Log.ErrorContext(ctx, leavingOut, "error", damage)
		} else if err == nil {
			err = e.out.Write(line)
		}
	}
	for _, m := range chunk.Messages {
		m.Deliveries = slices.DeleteFunc(e.afterSweep(m.Deliveries), func(d driver.ExportedDelivery) bool { return driver.IsTemporaryFeed(d.Queue) })
		if len(m.Deliveries) > 0 {
			write(e.store.messageLine(m))
		}
	}
	for _, r := range chunk.RememberedIDs {
		if !e.hasPassed(r.Until) {
			write(exportfile.Line{Remembered: &exportfile.Remembered{ID: r.ID, Digest: exportfile.Digest(r.Digest), Until: exportfile.Time{Time: r.Until}}}, nil)
		}
	}
	for _, r := range chunk.Records {
		if !e.hasPassed(r.Expires) && !strings.HasPrefix(r.Collection, driver.OwnCollections) {
			content, damage := e.store.Decode(r.Content, r.Size())
			write(exportfile.Line{Record: &exportfile.Record{Collection: r.Collection, Content: content, Expires: exportfile.Time{Time: r.Expires}}}, damage)
		}
	}
	return err
}

func (e *exporter) hasPassed(t time.Time) bool { return !t.IsZero() && !t.After(e.header.Time.Time) }

// afterSweep drops or dead-letters the expired deliveries, as the sweep would.
func (e *exporter) afterSweep(deliveries []driver.ExportedDelivery) (kept []driver.ExportedDelivery) {
	for _, d := range deliveries {
		if e.hasPassed(d.Expires) {
			if !e.policies[d.Queue].DeadLetterExpired {
				continue
			}
			d.Lane, d.Expires, d.Reason = driver.Dead, time.Time{}, driver.ReasonExpired
			d.Died, d.HoldsKey = e.header.Time.Time, d.HoldsKey && e.policies[d.Queue].HoldOnDead
		}
		kept = append(kept, d)
	}
	return kept
}
