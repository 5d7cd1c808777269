package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
)

// longestWholeLine bounds the memory for one command's output. A longer line is passed on in parts.
const longestWholeLine = 1 << 20

// wholeLines passes on only whole lines, so that those of commands that share an output do not tear.
type wholeLines struct {
	out     io.Writer
	pending []byte
}

func (w *wholeLines) Write(p []byte) (int, error) {
	end := bytes.LastIndexByte(p, '\n') + 1
	if end == 0 && len(w.pending)+len(p) > longestWholeLine {
		end = len(p)
	}
	if end > 0 {
		w.pending = append(w.pending, p[:end]...)
		if err := w.flush(); err != nil {
			return 0, err
		}
	}
	w.pending = append(w.pending, p[end:]...)
	return len(p), nil
}

// flush passes on what is pending, though it may lack its newline.
func (w *wholeLines) flush() (err error) {
	if len(w.pending) > 0 {
		_, err = w.out.Write(w.pending)
	}
	w.pending = w.pending[:0]
	return err
}

// pipeLines returns a command's standard output, which goes to out in whole lines. Once the command has
// ended, await waits until all of it has. The pipe of package exec would drop the end if out were slow.
func pipeLines(out io.Writer) (_ io.Writer, await func(context.Context) error, _ error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	copied := make(chan error, 1)
	go func() {
		defer reader.Close()
		lines := &wholeLines{out: out}
		_, err := io.Copy(lines, reader)
		copied <- errors.Join(err, lines.flush())
	}()
	return writer, func(ctx context.Context) error {
		defer reader.Close()
		err := writer.Close()
		select {
		case copyErr := <-copied:
			err = errors.Join(err, copyErr)
		case <-ctx.Done():
			err = errors.Join(err, ctx.Err())
		}
		if err != nil {
			return fmt.Errorf("passing on the handler's output: %w", err)
		}
		return nil
	}, nil
}
