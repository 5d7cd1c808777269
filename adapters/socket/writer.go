package socket

import (
	"context"
	"io"
	"net"
	"runtime"
	"sync"

	"github.com/restante-mq/restante/internal/async"
)

const (
	// maxIdleBuffer is the largest buffer that a writer keeps between writes.
	maxIdleBuffer = 128 << 10
	// ownBuffer is how much a writer may buffer without asking its [Room], and the step in which it asks.
	ownBuffer = 256 << 10
)

// Room is the memory that all connections share for what their peers have yet to take.
type Room interface {
	ReserveOutgoing(bytes int64) bool
	ReleaseOutgoing(bytes int64)
}

// Body is a large part of a frame, which a writer does not copy.
type Body interface {
	io.WriterTo
	Len() int
	Close()
}

// Writer lets many goroutines write whole frames to a connection without waiting
// for its peer. Frames that gather during one write go out together in the next.
// A failed write cuts the connection, so that its reader notices.
type Writer struct {
	conn net.Conn
	room Room
	wake async.Signal
	done chan struct{}

	mu      sync.Mutex
	pending frames
	// Of the bytes yet to be written, buffered are in buffers and inBodies in a [Body].
	buffered, inBodies int
	written            int64
	// reserved is the bytes that it has from the room.
	reserved int
	closed   bool
	// progress is sent when a write ends.
	progress async.Broadcast
}

// frames are those of one write, with their callbacks.
type frames struct {
	buffer []byte
	// ends has the offset in the buffer at which each frame ends.
	ends   []int
	bodies []placedBody
	sent   []func()
}

// placedBody goes before the byte of the buffer that has its offset.
type placedBody struct {
	Body
	offset int
}

// NewWriter starts a writer, which must be closed. A nil room has no limit.
func NewWriter(conn net.Conn, room Room) *Writer {
	w := &Writer{conn: conn, room: room, wake: async.NewSignal(), done: make(chan struct{})}
	go w.run()
	return w
}

// Write has frame append to the buffer, and never blocks: callers keep the
// backlog in bounds with [Writer.Await] or [Writer.Within]. Unless it is nil,
// sent is called once the system has the frame, and must not block. After Close
// or a failure, Write does nothing.
func (w *Writer) Write(frame func([]byte) []byte, sent func()) { w.WriteBody(frame, nil, "", sent) }

// WriteBody is [Writer.Write] for a frame that goes on with a body and a tail. It closes the body once that is written or dropped.
func (w *Writer) WriteBody(head func([]byte) []byte, body Body, tail string, sent func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		if body != nil {
			body.Close()
		}
		return
	}
	p, before := &w.pending, len(w.pending.buffer)
	p.buffer = head(p.buffer)
	if body != nil {
		p.bodies, w.inBodies = append(p.bodies, placedBody{body, len(p.buffer)}), w.inBodies+body.Len()
	}
	if sent != nil {
		p.sent = append(p.sent, sent)
	}
	p.buffer = append(p.buffer, tail...)
	p.ends = append(p.ends, len(p.buffer))
	w.buffered += len(p.buffer) - before
	w.wake.Send()
}

// Backlog returns the bytes that the system has not yet taken.
func (w *Writer) Backlog() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.buffered + w.inBodies
}

// Within reports whether the backlog is at most so many bytes, and the room covers what is buffered.
func (w *Writer) Within(most int) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.withinLocked(most)
}

func (w *Writer) withinLocked(most int) bool {
	if w.buffered+w.inBodies > most {
		return false
	}
	for w.room != nil && w.buffered > ownBuffer+w.reserved {
		if !w.room.ReserveOutgoing(ownBuffer) {
			return false
		}
		w.reserved += ownBuffer
	}
	return true
}

// Await returns once [Writer.Within] holds. It fails if ctx ends or the writer closes.
func (w *Writer) Await(ctx context.Context, most int) error {
	return w.await(ctx, func() bool { return w.withinLocked(most) })
}

// Flush returns once the frames so far are written and reported. It fails as [Writer.Await] does.
func (w *Writer) Flush(ctx context.Context) error {
	w.mu.Lock()
	end := w.written + int64(w.buffered+w.inBodies)
	w.mu.Unlock()
	return w.await(ctx, func() bool { return w.written >= end })
}

// await calls reached under the mutex after each write, until that returns true.
func (w *Writer) await(ctx context.Context, reached func() bool) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for !w.closed {
		if reached() {
			return nil
		}
		progress := w.progress.Next()
		w.mu.Unlock()
		progressed := async.Wait(ctx, progress)
		w.mu.Lock()
		if !progressed {
			return ctx.Err()
		}
	}
	return ErrHungUp
}

// Done is closed when the writer has failed or is closed.
func (w *Writer) Done() <-chan struct{} { return w.done }

// Close returns once the backlog is written, or the connection has failed or met its write deadline.
func (w *Writer) Close() {
	w.mu.Lock()
	w.closed = true
	w.wake.Send()
	w.mu.Unlock()
	<-w.done
}

func (w *Writer) run() {
	defer close(w.done)
	var b frames
	for last := false; !last; {
		<-w.wake
		runtime.Gosched() // one commit often brings several frames, such as a receipt and a message, from several goroutines
		w.mu.Lock()
		b, w.pending, last = w.pending, b, w.closed
		w.mu.Unlock()

		if err := b.writeTo(w.conn); err != nil {
			Cut(w.conn)
			b.sent, last = nil, true
		}
		for _, notify := range b.sent {
			notify()
		}
		w.finishWrite(&b, last)
	}
}

func (w *Writer) finishWrite(b *frames, last bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.finishLocked(b)
	if last {
		w.closed = true
		w.finishLocked(&w.pending)
	}
	if unused := w.reserved - w.buffered/ownBuffer*ownBuffer; unused > 0 {
		w.reserved -= unused
		w.room.ReleaseOutgoing(int64(unused))
	}
	w.progress.Send()
}

// finishLocked counts frames as written, and empties their buffer for another write.
func (w *Writer) finishLocked(b *frames) {
	w.buffered, w.written = w.buffered-len(b.buffer), w.written+int64(len(b.buffer))
	for _, body := range b.bodies {
		w.inBodies, w.written = w.inBodies-body.Len(), w.written+int64(body.Len())
		body.Close()
	}
	if cap(b.buffer) > maxIdleBuffer {
		b.buffer, b.ends = nil, nil
	}
	clear(b.sent)
	b.buffer, b.ends, b.bodies, b.sent = b.buffer[:0], b.ends[:0], nil, b.sent[:0]
}

func (b *frames) writeTo(conn net.Conn) error {
	if ws, ok := As[*webSocketConn](conn); ok {
		return ws.writeFrames(b)
	}
	start := 0
	for _, body := range b.bodies {
		if err := writeUnlessEmpty(conn, b.buffer[start:body.offset]); err != nil {
			return err
		}
		if _, err := body.WriteTo(conn); err != nil {
			return err
		}
		start = body.offset
	}
	return writeUnlessEmpty(conn, b.buffer[start:])
}

func writeUnlessEmpty(conn net.Conn, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	_, err := conn.Write(data)
	return err
}
