package storage

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/internal/exportfile"
	"github.com/restante-mq/restante/storage/internal/transfer"
)

var (
	// ErrCannotResume says that an import or a copy has run before, and that what it
	// is given now differs. [TransferOptions.Restart] gets past it.
	ErrCannotResume = transfer.ErrCannotResume
	// ErrMissingDelivery says that a message to import is stored already, but not in
	// all of its queues. [TransferOptions.SkipMissing] gets past it.
	ErrMissingDelivery = transfer.ErrMissingDelivery
	// ErrDamaged says that an export or a copy has finished, but without the
	// [Transfer.Damaged] messages and records that it could not read.
	ErrDamaged = transfer.ErrDamaged
)

// TransferOptions adjust [Store.Export], [Store.Import] and [Store.CopyTo].
type TransferOptions struct {
	// Force reads a source that is in use. What is sent or changed meanwhile may
	// be missed, and what is acknowledged meanwhile may be carried all the same.
	Force bool
	// Restart stores from the first line, whatever an earlier run has done. What
	// consumers have since acknowledged comes back, even if its ID is remembered.
	Restart bool
	// SkipMissing skips a stored message even if some of its queues lack it,
	// which is right if it was acknowledged there.
	SkipMissing bool
	// Progress, unless nil, is called after each chunk of about 1,000 deliveries.
	Progress func(Transfer)
}

// Transfer counts what an export holds, or the part of it that is done.
type Transfer struct {
	Queues, Messages, Deliveries, Remembered, Records int
	// Expected is about how many deliveries there are in all, or zero if that is unknown.
	Expected int
	// Resumed is how many of the messages and records an earlier run had dealt with.
	Resumed int
	// Present is how many of the others the store had already, or remembered.
	Present int
	// Skipped is how many deliveries [TransferOptions.SkipMissing] left out.
	Skipped int
	// Damaged is how many messages and records an export or a copy could not read, and left out.
	Damaged int
	// AlreadyDone says that nothing was stored, because the same import finished within the last day.
	AlreadyDone bool
}

// Export writes the whole partition to w as JSON Lines, a chunk at a time, and
// changes nothing. A leased message is written as ready, with its attempt counted.
// What has expired is left out, or is a dead letter if its queue's policy says so.
// What is damaged is logged and left out: the rest is written in full and can be
// imported, and the error is [ErrDamaged].
//
// An export is not a snapshot, so stop the producers first. Unless it is forced, it
// fails with [ErrInUse] if there is a live lease or broker lock at its start or end.
// After any other error the closing line is missing, which makes [Store.Import] fail too.
func (s *Store) Export(ctx context.Context, w io.Writer, options TransferOptions) (Transfer, error) {
	done, err := transfer.Export(ctx, s.forTransfer(), w, options.forTransfer())
	return Transfer(done), err
}

// Import stores what [Store.Export] wrote, behind what the partition holds, a chunk
// in each transaction. It skips a message that is stored or remembered
// already. It fails with [ErrConflict] if that has another destination or body, and
// with [ErrMissingDelivery] if it is stored in only some of its queues. Where the
// partition has a policy for a queue, the same pattern, or a record with the same ID, its
// own stays. A queue is paused if either has it so.
//
// A bad or truncated line is [ErrInvalid], and the error has its number. After any
// error the chunks before it are stored, and are what the result counts. The next
// import of the same export goes on from there, so that nothing is doubled. For a
// day after it has finished, that stores nothing and sets [Transfer.AlreadyDone].
func (s *Store) Import(ctx context.Context, r io.Reader, options TransferOptions) (Transfer, error) {
	done, err := transfer.Import(ctx, s.forTransfer(), r, options.forTransfer())
	return Transfer(done), err
}

// CopyTo is [Store.Export] straight into another store's [Store.Import]. Run again
// after an interruption, it goes on where it stopped if this partition has not
// changed. It fails with [ErrInvalid] if both stores are the same partition, and
// with [ErrDamaged] once it has copied all that it can read of a damaged source.
func (s *Store) CopyTo(ctx context.Context, to *Store, options TransferOptions) (Transfer, error) {
	if to == nil {
		return Transfer{}, invalid("the store to copy to is nil")
	}
	same, err := s.isSamePartition(ctx, to)
	if err != nil || same {
		return Transfer{}, cmp.Or(err, invalid("partition %q cannot be copied onto itself", s.partition))
	}
	done, err := transfer.Copy(ctx, s.forTransfer(), to.forTransfer(), options.forTransfer())
	return Transfer(done), err
}

// isSamePartition writes a record to the other store and looks for it in this one, since two DSNs can name one database.
func (s *Store) isSamePartition(ctx context.Context, other *Store) (bool, error) {
	if s == other || s.partition != other.partition {
		return s == other, nil
	}
	id := rand.Text()
	if err := other.setOwn(ctx, transfer.ProgressCollection, Message{ID: id, TTL: time.Hour}); err != nil {
		return false, err
	}
	_, missing := s.GetOne(ctx, transfer.ProgressCollection, id)
	err := other.removeOwn(ctx, transfer.ProgressCollection, id)
	if errors.Is(missing, ErrNotFound) {
		return false, err
	}
	return true, errors.Join(missing, err)
}

func (o TransferOptions) forTransfer() transfer.Options {
	return transfer.Options{Force: o.Force, Restart: o.Restart, SkipMissing: o.SkipMissing, Progress: func(done transfer.Result) {
		if o.Progress != nil {
			o.Progress(Transfer(done))
		}
	}}
}

func (s *Store) forTransfer() *transfer.Store {
	return &transfer.Store{
		Partition: s.partition, MaxBody: s.options.MaxBody, Log: s.log, DoctorCommand: s.target().Command("doctor"),
		Driver: s.driver, Call: s.do, StoreChunk: s.importChunk, AddQueue: s.importQueue, RemoveRecord: s.removeOwn,
		Sweep: func(ctx context.Context) error {
			_, err := s.Sweep(ctx)
			return err
		},
		Encode: s.importContent, Decode: exportContent, Digest: digest,
		CheckName: checkName, CheckCollection: checkUsersCollection, CheckQueue: checkSettings,
		CheckDelivery: func(d driver.ExportedDelivery) error {
			return cmp.Or(checkQueue(d.Queue), checkSize("note bytes", len(d.Note), MaxNote), checkSize("reason bytes", len(d.Reason), MaxReason))
		},
	}
}

// importChunk stores a chunk, and wakes the receivers of the queues that gain more than dead letters.
func (s *Store) importChunk(ctx context.Context, chunk driver.Chunk) (present int, err error) {
	if err := s.dropDeadHolds(ctx, chunk); err != nil {
		return 0, err
	}
	present, err = callFenced(ctx, s, func(ctx context.Context, fence driver.Fence) (int, error) {
		return s.driver.Import(ctx, chunk, fence)
	})
	var queues []string
	for _, m := range chunk.Messages {
		for _, d := range m.Deliveries {
			if d.Lane != driver.Dead {
				queues = append(queues, d.Queue)
			}
		}
	}
	if err == nil && len(queues) > 0 {
		s.committer.Wake(slices.Compact(queues)...)
		s.committer.PollSoon.Send()
	}
	return present, err
}

// dropDeadHolds has a chunk's dead letters hold their keys only where this partition's policy says so.
func (s *Store) dropDeadHolds(ctx context.Context, chunk driver.Chunk) error {
	holds := map[string]bool{}
	for _, m := range chunk.Messages {
		for i, d := range m.Deliveries {
			if !d.HoldsKey || d.Lane != driver.Dead {
				continue
			}
			if _, known := holds[d.Queue]; !known {
				stored, _, err := s.storedQueue(ctx, d.Queue)
				if err != nil {
					return err
				}
				holds[d.Queue] = stored.Policy.HoldOnDead
			}
			m.Deliveries[i].HoldsKey = holds[d.Queue]
		}
	}
	return nil
}

func (s *Store) importQueue(ctx context.Context, q Queue) error {
	stored, exists, err := s.storedQueue(ctx, q.Name)
	switch {
	case err != nil:
	case q.Paused:
		err = s.Pause(ctx, q.Name)
	case !exists && q.Policy == Policy{}:
		err = s.updateQueue(ctx, q.Name, func(*Queue) {}) // which creates it
	}
	if err != nil {
		return err
	}
	return s.storeSettings(ctx, missingSettings(q, stored))
}

func (s *Store) importContent(line *exportfile.Content) (_ driver.Content, priority int, _ error) {
	headers, headersErr := line.JoinHeaders()
	body, bodyErr := exportfile.Join("body", line.Body, line.BinaryBody)
	m := Message{
		ID: line.ID, Topic: line.Topic, Key: line.Key, Timestamp: line.Timestamp.Time,
		Producer: line.Producer, Tags: line.Tags, Headers: headers, Body: body,
	}
	if line.Priority != nil {
		m.Priority = PriorityOf(*line.Priority)
	}
	content, err := s.newEncoder().content(m)
	return content, m.Priority.Level(), cmp.Or(headersErr, bodyErr, err)
}

func exportContent(content driver.Content, size int) (exportfile.Content, error) {
	m, err := decodeSized(content, size)
	line := exportfile.Content{ID: m.ID, Topic: m.Topic, Key: m.Key, Timestamp: exportfile.Timestamp{Time: m.Timestamp}, Producer: m.Producer, Tags: m.Tags}
	if m.Priority != (Priority{}) {
		line.Priority = new(m.Priority.Level())
	}
	line.SplitHeaders(m.Headers)
	line.Body, line.BinaryBody = exportfile.Split(m.Body)
	return line, err
}
