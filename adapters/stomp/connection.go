package stomp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/restante-mq/restante/adapters/internal/stompframe"
	"github.com/restante-mq/restante/adapters/socket"
	"github.com/restante-mq/restante/delivery"
	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage"
)

const (
	// closeTimeout is how long a client has to read its last frames, and lingerTimeout to hang up after them.
	closeTimeout  = 5 * time.Second
	lingerTimeout = 500 * time.Millisecond
)

// Why a connection ends.
var (
	errDisconnect = errors.New("the client has disconnected")
	errSilent     = errors.New("neither a frame nor a heart-beat came")
	errShutdown   = errors.New("the broker is stopping")
)

// connection is one client. Only its reading goroutine changes it.
type connection struct {
	*server
	// ctx ends with the first reason to close, which is its cause.
	ctx  context.Context
	end  context.CancelCauseFunc
	conn net.Conn
	in   *timedReader
	out  *socket.Writer

	// session is nil before CONNECT.
	session *delivery.Session
	version stompframe.Version
	clientKey
	// frame is the one being read or handled, and reserved says that it has room in the session's intake.
	frame      stompframe.Frame
	reserved   bool
	heartBeats sync.WaitGroup
	warnOnce   sync.Once
	probeOnce  sync.Once

	// subscriptions are by the client's id, which version 1.0 may leave out. byNumber has them all, by the number in their ack headers.
	subscriptions map[string]*subscription
	byNumber      map[string]*subscription
	lastNumber    uint64
	transactions  map[string]*delivery.Tx
}

// frameError is a reason to close that one frame gave. The last frame echoes that frame's receipt header.
type frameError struct {
	error
	receipt string
}

func (e frameError) Unwrap() error { return e.error }

// serve runs a connection to its end. It returns an error only if that is worth a warning.
func (s *server) serve(ctx context.Context, conn net.Conn) error {
	c := &connection{
		server: s, conn: conn, version: stompframe.Version12, out: socket.NewWriter(conn, s.broker.Budget()),
		subscriptions: map[string]*subscription{}, byNumber: map[string]*subscription{}, transactions: map[string]*delivery.Tx{},
	}
	c.ctx, c.end = context.WithCancelCause(context.WithoutCancel(ctx))
	c.in = &timedReader{ctx: c.ctx, conn: conn}
	defer context.AfterFunc(ctx, func() { c.end(errShutdown) })()
	interrupted := make(chan struct{})
	go func() {
		defer close(interrupted)
		if async.Wait(c.ctx, c.out.Done()) {
			c.end(socket.ErrHungUp)
		}
		_ = conn.SetReadDeadline(time.Now()) // fails only if it is closed
	}()

	c.end(c.readFrames())
	<-interrupted
	cause := c.close(context.Cause(c.ctx))
	if errors.Is(cause, errDisconnect) || errors.Is(cause, errShutdown) || errors.Is(cause, socket.ErrHungUp) {
		return nil
	}
	return errors.New(cause.Error()) // unwrapped, or the database's network error would pass for the client's hang-up
}

func (c *connection) readFrames() error {
	frames := stompframe.NewParser(c.in, c)
	frames.Respell = fromJMS
	c.in.allow(connectTimeout)
	f := &c.frame
	for c.ctx.Err() == nil {
		if err := frames.SkipHeartBeats(); err != nil {
			return err
		}
		if c.session != nil {
			frames.MaxBody, frames.Version = c.options.MaxBody, c.version
			c.in.allow(frameTimeout)
		}
		err := frames.Read(f)
		receipt := f.Get("receipt")
		if len(receipt) > storage.MaxName {
			return fmt.Errorf("the receipt header is over the limit of %d bytes", storage.MaxName)
		}
		if f.Command != "SEND" {
			c.dropBody()
		}
		if err == nil {
			err = c.handle(f, receipt)
		}
		c.dropBody()
		if err != nil {
			return frameError{err, receipt}
		}
		if receipt != "" { // a client that reads nothing must not pile up receipts
			if err := c.out.Await(c.ctx, 2*c.options.MaxBody+1<<20); err != nil {
				return err
			}
		}
		c.in.allow(0)
	}
	return nil
}

// dropBody frees a body and its room in the intake. It must come before any wait for the client.
func (c *connection) dropBody() {
	c.frame.Body = nil
	if c.reserved {
		c.reserved = false
		c.session.Intake().Done()
	}
}

// Reserve waits for room for the rest of a body.
func (c *connection) Reserve(rest int) error {
	c.reserved = true
	return c.session.Intake().Reserve(c.ctx, rest)
}

// Arrived counts bytes of a body, and at the first tells the session where that is going.
func (c *connection) Arrived(bytes int) {
	if !c.reserved {
		if to, err := c.destinationOf(&c.frame); err == nil { // the frame's handler reports an error
			c.session.Expect(to, isNonPersistent(&c.frame))
		}
	}
	c.reserved = true
	c.session.Intake().Arrived(bytes)
}

// handle carries out a frame. Unless it returns an error, the receipt is sent, now or later.
func (c *connection) handle(f *stompframe.Frame, receipt string) error {
	if f.Connects() != (c.session == nil) {
		return errors.New("CONNECT or STOMP must be the first frame, and only the first")
	}
	switch f.Command {
	case "CONNECT", "STOMP":
		return c.connect(f)
	case "SEND":
		return c.send(f, receipt)
	case "SUBSCRIBE":
		return c.subscribe(f, receipt)
	case "UNSUBSCRIBE":
		return c.confirm(receipt, c.unsubscribe(f))
	case "ACK":
		return c.ack(f, receipt)
	case "NACK":
		return c.confirm(receipt, c.nack(f, receipt))
	case "BEGIN":
		return c.confirm(receipt, c.begin(f))
	case "COMMIT":
		return c.commit(f, receipt)
	case "ABORT":
		return c.confirm(receipt, c.abort(f))
	case "DISCONNECT":
		if err := c.session.Flush(c.ctx); err != nil {
			return err
		}
		return errDisconnect
	default:
		// It is not quoted, since it may be the rest of a body.
		return errors.New("unknown command: commands are in capitals, and a body with a NUL needs content-length")
	}
}

// confirm sends the receipt, if one was asked for and err is nil. It returns err.
func (c *connection) confirm(receipt string, err error) error {
	if err == nil && receipt != "" {
		c.out.Write(func(out []byte) []byte {
			return stompframe.AppendBody(c.version.AppendHeader(append(out, "RECEIPT\n"...), "receipt-id", receipt), nil)
		}, nil)
	}
	return err
}

// confirmOrEnd answers a frame whose outcome has come later: a failure ends the connection. Any goroutine may call it.
func (c *connection) confirmOrEnd(receipt string, err error) {
	if c.confirm(receipt, err) == nil {
		return
	}
	c.end(frameError{err, receipt})
	if cause := context.Cause(c.ctx); errors.Is(cause, socket.ErrHungUp) || errors.Is(cause, errShutdown) {
		c.warnOnce.Do(func() {
			c.options.Logger.Warn("a frame failed after its connection had ended", "remote", c.conn.RemoteAddr().String(), "error", err)
		})
	}
}

// close releases all that the client holds, and only then sends the last
// frame, so that a client that has seen it can connect again at once.
func (c *connection) close(cause error) error {
	last, _ := errors.AsType[frameError](cause)
	gone := errors.Is(cause, socket.ErrHungUp) || errors.Is(cause, errSilent)
	err := c.closeSession(gone)
	switch {
	case err != nil && errors.Is(cause, errDisconnect):
		cause = err
	case err != nil && !errors.Is(err, storage.ErrLockLost):
		c.options.Logger.Warn("cannot give back all that a client held", "remote", c.conn.RemoteAddr().String(), "error", err)
	}
	_ = c.conn.SetWriteDeadline(time.Now().Add(closeTimeout)) // fails only if it is closed
	switch {
	case errors.Is(cause, errDisconnect):
		c.confirmOrEnd(last.receipt, nil)
	case !gone: // a client that is only late then sees a lost connection, and reconnects
		c.out.Write(func(out []byte) []byte { return c.appendError(out, cause, last.receipt) }, nil)
	}
	c.out.Close()
	// Closing with input unread resets the connection, which may destroy that frame.
	if half, ok := socket.As[interface{ CloseWrite() error }](c.conn); ok && half.CloseWrite() == nil {
		_ = c.conn.SetReadDeadline(time.Now().Add(lingerTimeout))
		_, _ = io.Copy(io.Discard, c.conn)
	}
	return cause
}

func (c *connection) closeSession(gone bool) error {
	if c.session == nil {
		return nil
	}
	defer c.clientIDs.Delete(c.clientKey)
	c.heartBeats.Wait()
	for _, s := range c.byNumber {
		s.stop()
	}
	// Under ack:auto a message is acknowledged once it is written.
	_ = c.conn.SetWriteDeadline(time.Now().Add(closeTimeout))
	_ = c.out.Flush(context.WithoutCancel(c.ctx)) // what is not written is delivered again
	_ = c.conn.SetWriteDeadline(time.Time{})
	if gone {
		return c.session.Abandon()
	}
	return c.session.Close()
}

func (c *connection) appendError(out []byte, cause error, receipt string) []byte {
	out = c.version.AppendHeader(append(out, "ERROR\n"...), "message", cause.Error())
	if receipt != "" {
		out = c.version.AppendHeader(out, "receipt-id", receipt)
	}
	if errors.Is(cause, errVersion) {
		out = append(out, "version:1.0,1.1,1.2\n"...)
	}
	out = stompframe.AppendNumber(append(out, "content-type:text/plain\n"...), "content-length", int64(len(cause.Error())))
	return stompframe.AppendBody(out, []byte(cause.Error()))
}
