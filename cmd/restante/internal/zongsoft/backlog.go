package zongsoft

import (
	"bufio"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/restante-mq/restante/database"
	"github.com/restante-mq/restante/mappings"
)

// A batch of rows is read in one query and stored in one commit. Only a single row can be larger.
const (
	batchRows  = 500
	batchBytes = 4 << 20
)

// Backlog is the list of a partition's rows, oldest first. It is in a temporary
// file, so that neither memory nor an open query holds it during the copy.
type Backlog struct {
	// Rows is its length.
	Rows int

	table     *database.ZongsoftTable
	namespace string
	file      *os.File
	// unlinked says that the file has no name, and so outlives no crash. Windows does not allow that.
	unlinked bool
}

// List lists a partition's rows. It fails if there are none while another partition has some.
func List(ctx context.Context, table *database.ZongsoftTable, p Partition) (*Backlog, error) {
	file, err := os.CreateTemp("", "restante-zongsoft-")
	if err != nil {
		return nil, fmt.Errorf("keeping the list of rows: %w", err)
	}
	b := &Backlog{table: table, namespace: p.namespace(), file: file, unlinked: os.Remove(file.Name()) == nil}
	if err = b.fill(ctx); err == nil && b.Rows == 0 {
		err = checkOthers(ctx, table, p)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("Messaging_Message in %v: %w", table, err), b.Close())
	}
	return b, nil
}

func (b *Backlog) fill(ctx context.Context) error {
	out := bufio.NewWriter(b.file)
	encoder := gob.NewEncoder(out)
	var writeErr error
	err := b.table.List(ctx, b.namespace, func(head mappings.ZongsoftHead) {
		b.Rows++
		if writeErr == nil {
			writeErr = encoder.Encode(head)
		}
	})
	if writeErr == nil {
		writeErr = out.Flush()
	}
	return errors.Join(err, writeErr)
}

// eachBatch goes through the list, and stops at the first error.
func (b *Backlog) eachBatch(use func([]mappings.ZongsoftHead) error) error {
	if _, err := b.file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	decoder := gob.NewDecoder(b.file)
	var batch []mappings.ZongsoftHead
	var size int64
	for range b.Rows {
		var head mappings.ZongsoftHead
		if err := decoder.Decode(&head); err != nil {
			return fmt.Errorf("reading the list of rows: %w", err)
		}
		if len(batch) == batchRows || len(batch) > 0 && size+head.Size > batchBytes {
			if err := use(batch); err != nil {
				return err
			}
			batch, size = batch[:0], 0
		}
		batch, size = append(batch, head), size+head.Size
	}
	if len(batch) == 0 {
		return nil
	}
	return use(batch)
}

// Close removes the list. The table stays open.
func (b *Backlog) Close() error {
	if b.unlinked {
		return b.file.Close()
	}
	return errors.Join(b.file.Close(), os.Remove(b.file.Name()))
}
