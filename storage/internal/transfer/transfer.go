// Package transfer exports a partition as lines, and imports them. A copy is one piped into the other.
//
// A driver reads and stores a partition in chunks, with times as they are. This package decides
// the rest: what has expired, what a lease becomes, what the target has already, and where to resume.
//
// Each imported chunk is stored together with a progress record, which has the number of lines
// done and their hash. Skipping stored IDs would not be enough to resume, since an acknowledged
// message is no longer stored. One time, in the export's header, decides what has expired. A
// resumed copy uses that time again, so that an unchanged source gives the same lines.
package transfer

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"

	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/internal/exportfile"
)

// Errors that package storage explains to users.
var (
	ErrCannotResume    = errors.New("cannot resume")
	ErrMissingDelivery = errors.New("a delivery would be lost")
	ErrDamaged         = errors.New("the source is damaged")
)

// Store is what a transfer needs of a store.
type Store struct {
	Partition driver.Partition
	MaxBody   int
	Log       *slog.Logger
	// DoctorCommand is the remedy that is logged for damage.
	DoctorCommand string

	// Driver is only read from, and only inside Call, which keeps it open and retries.
	Driver driver.Driver
	Call   func(context.Context, func(context.Context) error) error

	StoreChunk func(context.Context, driver.Chunk) (present int, err error)
	// AddQueue stores those of a queue's settings that the partition lacks.
	AddQueue     func(context.Context, driver.Queue) error
	RemoveRecord func(ctx context.Context, collection, id string) error
	Sweep        func(context.Context) error

	// Encode validates content, and fills in its defaults. Decode fails unless the content has that size.
	Encode func(*exportfile.Content) (_ driver.Content, priority int, _ error)
	Decode func(_ driver.Content, size int) (exportfile.Content, error)
	Digest func(queues []string, topic string, body []byte) driver.Digest

	CheckName       func(what, name string) error
	CheckCollection func(name string) error
	CheckQueue      func(driver.Queue) error
	CheckDelivery   func(driver.ExportedDelivery) error
}

func read[T any](ctx context.Context, s *Store, use func(context.Context) (T, error)) (result T, err error) {
	err = s.Call(ctx, func(ctx context.Context) (err error) {
		result, err = use(ctx)
		return err
	})
	return result, err
}

// Options is storage.TransferOptions, with a Progress that is never nil.
type Options struct {
	Force, Restart, SkipMissing bool
	Progress                    func(Result)
}

// Result is storage.Transfer.
type Result struct {
	Queues, Messages, Deliveries, Remembered, Records int
	Expected, Resumed, Present, Skipped, Damaged      int
	AlreadyDone                                       bool
}

func (r *Result) setCounts(c exportfile.Counts) {
	r.Queues, r.Messages, r.Deliveries, r.Remembered, r.Records = c.Queues, c.Messages, c.Deliveries, c.Remembered, c.Records
}

// damage is the error of a transfer that has finished.
func (r *Result) damage() error {
	if r.Damaged == 0 {
		return nil
	}
	return fmt.Errorf("%w: left out %d of its messages and records, which cannot be read", ErrDamaged, r.Damaged)
}

// Copy is storage.Store.CopyTo, between two different partitions.
func Copy(ctx context.Context, from, to *Store, options Options) (Result, error) {
	header := exportfile.Header{ID: fmt.Sprintf("copy of %x", sha256.Sum256([]byte(from.Partition.String())))}
	if !options.Restart {
		earlier, err := to.readProgress(ctx, header.ID)
		if err != nil {
			return Result{}, err
		}
		if earlier != nil {
			header.Time.Time = earlier.Time
		}
	}

	reader, writer := io.Pipe()
	exporting, stop := context.WithCancel(ctx)
	e := newExporter(from, writer, header, Options{Force: options.Force, Progress: func(Result) {}})
	var running sync.WaitGroup
	var exportErr error
	running.Go(func() {
		exportErr = e.run(exporting)
		writer.CloseWithError(exportErr)
	})
	done, err := Import(ctx, to, reader, options)
	stop()
	reader.Close()
	running.Wait()
	done.Damaged = e.done.Damaged
	if exportErr != nil && errors.Is(err, exportErr) {
		return done, fmt.Errorf("reading the source: %w", exportErr)
	}
	return done, cmp.Or(err, done.damage())
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", driver.ErrInvalid, fmt.Sprintf(format, args...))
}
