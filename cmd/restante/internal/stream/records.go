package stream

import (
	"context"
	"io"
	"sync/atomic"
	"time"
)

const (
	// atomicWrite is the most that a pipe takes whole or not at all, so that a
	// killed writer leaves no half of a short record behind.
	atomicWrite = 4096
	// patience is how long a write may go on after an interrupt.
	patience = time.Second
)

// WriteRecords writes records in order, and returns how many were written in
// full. Once ctx has ended, it soon gives up on a reader that has stalled. After
// an error, out must not be written to again.
func WriteRecords(ctx context.Context, out io.Writer, records [][]byte) (int, error) {
	ctx, cancel := WithGrace(ctx, patience)
	defer cancel()
	var written atomic.Int64
	_, err := Await(ctx, func() (struct{}, error) {
		var piece []byte
		for rest := records; len(rest) > 0; {
			if err := ctx.Err(); err != nil {
				return struct{}{}, err
			}
			count := 0
			for piece = piece[:0]; count < len(rest) && (count == 0 || len(piece)+len(rest[count]) <= atomicWrite); count++ {
				piece = append(piece, rest[count]...)
			}
			size, err := out.Write(piece)
			if err != nil {
				written.Add(int64(wholeRecords(rest[:count], size)))
				return struct{}{}, err
			}
			written.Add(int64(count))
			rest = rest[count:]
		}
		return struct{}{}, nil
	})
	return int(written.Load()), err
}

// wholeRecords counts the records within the first size bytes. An empty record
// at the point of failure does not count.
func wholeRecords(records [][]byte, size int) int {
	for i, record := range records {
		if size == 0 || size < len(record) {
			return i
		}
		size -= len(record)
	}
	return len(records)
}
