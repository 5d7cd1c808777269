package transfer

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"time"

	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/internal/exportfile"
)

const (
	// ProgressCollection has a record for each import, under the export's ID.
	ProgressCollection = driver.OwnCollections + "imports"
	// finishedTTL is how long a finished import is known, so that a rerun stores nothing.
	finishedTTL = 24 * time.Hour
)

// progress says how far an import has come.
type progress struct {
	exportfile.Mark
	// Time and Partition are from the export's header.
	Time      time.Time `json:"time"`
	Partition string    `json:"partition,omitempty"`
	Finished  bool      `json:"finished,omitempty"`
}

func (i *importer) progressRecord(p progress) (*driver.RecordWrite, error) {
	content, _, encodeErr := i.store.Encode(&exportfile.Content{ID: i.header.ID})
	body, err := json.Marshal(p)
	content.Body = body // which the store's limit on bodies must not refuse
	write := &driver.RecordWrite{Collection: ProgressCollection, Content: content, Version: driver.NewVersion()}
	if p.Finished {
		write.TTL = finishedTTL
	}
	return write, cmp.Or(encodeErr, err)
}

// progressRecords reads the record with an ID, or all of them if that is empty.
func (s *Store) progressRecords(ctx context.Context, id string) (records []driver.Record, _ error) {
	query := driver.RecordQuery{
		Selection: driver.Selection{Collection: ProgressCollection, ID: id},
		Bounds:    driver.Bounds{Count: driver.ChunkCount, Bytes: driver.ChunkBytes},
	}
	for {
		page, err := read(ctx, s, func(ctx context.Context) (driver.RecordPage, error) { return s.Driver.Records(ctx, query) })
		records = append(records, page.Records...)
		if err != nil || !page.More {
			return records, err
		}
		query.After = page.Next
	}
}

// readProgress returns nil if there is none.
func (s *Store) readProgress(ctx context.Context, id string) (*progress, error) {
	records, err := s.progressRecords(ctx, id)
	if err != nil || len(records) == 0 {
		return nil, err
	}
	var p progress
	if err := json.Unmarshal(records[0].Body, &p); err != nil {
		return nil, fmt.Errorf("%w: the note of an earlier import is damaged: %w", ErrCannotResume, err)
	}
	return &p, nil
}

// findEarlierRuns looks for a run of the same export to resume, and otherwise for
// unfinished imports of the same partition. The export's ID must be known.
func (i *importer) findEarlierRuns(ctx context.Context) (err error) {
	if !i.options.Restart {
		i.earlier, err = i.store.readProgress(ctx, i.header.ID)
	}
	if err != nil || i.earlier != nil || i.header.Partition == "" {
		return err
	}
	records, err := i.store.progressRecords(ctx, "")
	for _, record := range records {
		var p progress
		if json.Unmarshal(record.Body, &p) == nil && p.Partition == i.header.Partition && !p.Finished && record.ID != i.header.ID {
			i.superseded = append(i.superseded, record.ID)
		}
	}
	if len(i.superseded) > 0 && !i.options.Restart {
		return fmt.Errorf("%w: the import of another export of partition %q was interrupted, and only that export can resume it",
			ErrCannotResume, i.header.Partition)
	}
	return err
}

// resume checks that the lines up to a position are those that the earlier run stored, and counts them as done.
func (i *importer) resume(ctx context.Context, at position, last bool) error {
	earlier := i.earlier
	switch same := at.mark == earlier.Mark; {
	case earlier.Finished && (!same || !last):
		return fmt.Errorf("%w: this import was done already, with lines that differ from these", ErrCannotResume)
	case !same:
		return fmt.Errorf("%w: an interrupted run stored %d lines, and they differ from the first of these", ErrCannotResume, earlier.Lines)
	case earlier.Finished:
		// A commit that timed out may have left the record visible, but on no replica.
		// Any write waits for the disks and replicas, even one that changes nothing.
		if err := i.store.RemoveRecord(ctx, ProgressCollection, rand.Text()); err != nil {
			return err
		}
	}
	i.earlier, i.storedLines = nil, earlier.Lines
	i.done.setCounts(at.counts)
	i.done.Resumed, i.done.AlreadyDone = i.done.Messages+i.done.Records, earlier.Finished
	i.options.Progress(i.done)
	i.startChunk()
	return nil
}

// checkProgress comes before each chunk, whose progress record will say that the earlier ones are stored.
func (i *importer) checkProgress(ctx context.Context) error {
	if i.storedLines == 0 {
		return nil
	}
	p, err := i.store.readProgress(ctx, i.header.ID)
	if err == nil && (p == nil || p.Lines < i.storedLines) {
		err = fmt.Errorf("%w: it has lost lines that were stored, as after a failover or a restore; import again to go on from what it has", driver.ErrUnavailable)
	}
	return err
}

// removeSuperseded is called once this run has a progress record of its own.
func (i *importer) removeSuperseded(ctx context.Context) error {
	for _, id := range i.superseded {
		if err := i.store.RemoveRecord(ctx, ProgressCollection, id); err != nil {
			return err
		}
	}
	i.superseded = nil
	return nil
}
