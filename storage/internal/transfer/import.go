package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/internal/exportfile"
)

// lineRoom is what a line may have besides its body, which escapes can double.
const lineRoom = 32 << 20

// Import is storage.Store.Import.
func Import(ctx context.Context, s *Store, r io.Reader, options Options) (Result, error) {
	i := &importer{store: s, options: options, in: exportfile.NewReader(r, 2*s.MaxBody+lineRoom)}
	err := i.run(ctx)
	return i.done, err
}

type importer struct {
	store   *Store
	options Options
	in      *exportfile.Reader
	header  exportfile.Header
	chunk   pendingChunk
	done    Result
	finder  deliveryFinder
	// earlier is the progress of an earlier run, while its lines are being skipped.
	earlier *progress
	// storedLines is how many lines are stored, by this run or an earlier one.
	storedLines int
	// superseded has the IDs of the unfinished imports that a restart replaces.
	superseded []string
}

// pendingChunk is what the next transaction stores.
type pendingChunk struct {
	driver.Chunk
	// count and textBytes are its size, as [driver.ChunkCount] and [driver.ChunkBytes] measure it.
	count     int
	textBytes int64
	firstLine int
	// checkRemembered is how many of its first messages are duplicates if their IDs are remembered.
	checkRemembered int
	// present and skipped count what was left out as duplicate, for [Result].
	present, skipped int
	// keys has what is in it, since a driver must be given nothing twice.
	keys map[lineKey]bool
}

// lineKey identifies a message, a remembered ID or a record. It is zero for any other line.
type lineKey struct {
	remembered     bool
	collection, id string
}

func keyOf(line *exportfile.Line) lineKey {
	switch {
	case line == nil:
	case line.Message != nil:
		return lineKey{id: line.Message.ID}
	case line.Remembered != nil:
		return lineKey{remembered: true, id: line.Remembered.ID}
	case line.Record != nil:
		return lineKey{collection: line.Record.Collection, id: line.Record.ID}
	}
	return lineKey{}
}

// position is the reader's state between two lines.
type position struct {
	mark   exportfile.Mark
	counts exportfile.Counts
	line   int
	bytes  int64
}

func (i *importer) run(ctx context.Context) error {
	if err := i.readHeader(ctx); err != nil {
		return err
	}
	i.startChunk()
	for {
		before := position{mark: i.in.Mark(), counts: i.in.Counts, line: i.in.Number, bytes: i.in.Bytes}
		line, err := i.in.Next()
		last := err == io.EOF //nolint:errorlint // a failed read may wrap it
		if err != nil && !last {
			return err
		}
		// Only the text decides where a chunk ends, so that an export without an ID can be known by its first.
		endsChunk := last || i.chunk.count >= driver.ChunkCount || i.chunk.textBytes >= driver.ChunkBytes || i.chunk.keys[keyOf(line)]
		if endsChunk && i.header.ID == "" {
			i.header.ID = "lines " + before.mark.Hash
			if err := i.findEarlierRuns(ctx); err != nil {
				return err
			}
		}
		if i.earlier != nil {
			if err := ctx.Err(); err != nil {
				return err
			}
			if !last && before.mark.Lines < i.earlier.Lines {
				continue
			}
			if err := i.resume(ctx, before, last); err != nil || i.done.AlreadyDone {
				return err
			}
			endsChunk = last
		}
		if endsChunk {
			if err := i.finishChunk(ctx, before, last); err != nil || last {
				return err
			}
		}
		i.chunk.textBytes += i.in.Bytes - before.bytes
		if err := i.add(ctx, line); err != nil {
			return err
		}
	}
}

func (i *importer) readHeader(ctx context.Context) (err error) {
	i.header, err = i.in.Header()
	i.done.Expected = i.header.Deliveries
	if err != nil || i.header.ID == "" {
		return err
	}
	if err := i.store.CheckName("the export's ID", i.header.ID); err != nil {
		return i.blameLine(err)
	}
	return i.findEarlierRuns(ctx)
}

func (i *importer) startChunk() { i.chunk = pendingChunk{keys: map[lineKey]bool{}} }

// add puts a line in the chunk. But a queue is stored at once, since doing that again changes nothing.
func (i *importer) add(ctx context.Context, line *exportfile.Line) error {
	if line.Queue != nil {
		q := parseQueue(line.Queue)
		if err := i.store.CheckQueue(q); err != nil {
			return i.blameLine(err)
		}
		return i.store.AddQueue(ctx, q)
	}
	c := &i.chunk
	c.firstLine = cmp.Or(c.firstLine, i.in.Number)
	if key := keyOf(line); key.id != "" {
		c.keys[key] = true
	}
	switch {
	case line.Message != nil:
		// After a restart or a remembered line, an ID may be remembered through this very
		// import, which is no proof that its message was delivered.
		if !i.options.Restart && i.in.Counts.Remembered == 0 {
			c.checkRemembered++
		}
		m, err := i.store.parseMessage(line.Message)
		c.Messages, c.count = append(c.Messages, m), c.count+len(m.Deliveries)
		return i.blameLine(err)
	case line.Remembered != nil:
		id, err := i.store.parseRemembered(line.Remembered)
		c.RememberedIDs, c.count = append(c.RememberedIDs, id), c.count+1
		return i.blameLine(err)
	default:
		record, err := i.store.parseRecord(line.Record)
		c.Records, c.count = append(c.Records, record), c.count+1
		return i.blameLine(err)
	}
}

// blameLine adds the line's number to the error for a value that the store refuses.
func (i *importer) blameLine(err error) error {
	if err == nil {
		return nil
	}
	if !errors.Is(err, driver.ErrInvalid) {
		err = fmt.Errorf("%w: %w", driver.ErrInvalid, err)
	}
	return fmt.Errorf("line %d: %w", i.in.Number, err)
}

// finishChunk stores the chunk, which has the lines up to a position, and starts the next.
func (i *importer) finishChunk(ctx context.Context, upTo position, last bool) error {
	present, err := i.storeChunk(ctx, progress{Mark: upTo.mark, Time: i.header.Time.Time, Partition: i.header.Partition, Finished: last})
	if err != nil {
		return fmt.Errorf("storing lines %d to %d: %w", cmp.Or(i.chunk.firstLine, upTo.line), upTo.line, err)
	}
	i.storedLines = upTo.mark.Lines
	i.done.setCounts(upTo.counts)
	i.done.Present += i.chunk.present + present
	i.done.Skipped += i.chunk.skipped
	err = i.removeSuperseded(ctx)
	i.options.Progress(i.done)
	i.startChunk()
	return err
}

func (i *importer) storeChunk(ctx context.Context, p progress) (present int, err error) {
	i.chunk.Progress, err = i.progressRecord(p)
	if err != nil {
		return 0, err
	}
	if err := i.dropDuplicates(ctx); err != nil {
		return 0, err
	}
	if err := i.checkProgress(ctx); err != nil {
		return 0, err
	}
	return i.store.StoreChunk(ctx, i.chunk.Chunk)
}
