package socket

import (
	"cmp"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/gorilla/websocket"
	"golang.org/x/text/encoding"
	"golang.org/x/text/transform"
)

const (
	// closeGrace is how long a peer has to take the frame that closes its WebSocket, and controlGrace to take a pong.
	closeGrace   = time.Second
	controlGrace = 10 * time.Second
)

var errTextMessage = errors.New("the client sent a text message, where the protocol has only binary ones")

// webSocketConn is a WebSocket as a stream of bytes. It holds no message whole, so the protocol's limits
// bound its memory. Its deadlines are the socket's, but a read or a write that fails is the last.
type webSocketConn struct {
	net.Conn
	text      bool
	handshake func() (*websocket.Conn, error)
	// open is nil until the handshake has succeeded.
	open atomic.Pointer[websocket.Conn]
	// halfClosed is true after CloseWrite.
	halfClosed atomic.Bool

	reading sync.Mutex
	// message is nil between messages.
	message io.Reader
	readErr error

	writing sync.Mutex
}

func (c *webSocketConn) NetConn() net.Conn { return c.Conn }

func (c *webSocketConn) Read(buffer []byte) (n int, err error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	if c.halfClosed.Load() {
		_, err := io.Copy(io.Discard, c.Conn)
		return 0, cmp.Or(err, io.EOF)
	}
	for n == 0 && len(buffer) > 0 && c.readErr == nil {
		n, err = c.readMessage(buffer)
		c.readErr = socketError(err)
	}
	if n > 0 {
		return n, nil
	}
	return 0, c.readErr
}

// readMessage reads nothing at the end of a message.
func (c *webSocketConn) readMessage(buffer []byte) (int, error) {
	if c.message == nil {
		ws, err := c.handshake()
		if err != nil {
			return 0, err
		}
		kind, message, err := ws.NextReader()
		if err != nil {
			return 0, err
		}
		if kind == websocket.TextMessage && !c.text {
			return 0, errTextMessage
		}
		c.message = message
	}
	n, err := c.message.Read(buffer)
	if err == io.EOF {
		c.message, err = nil, nil
	}
	return n, err
}

// Write sends one binary message.
func (c *webSocketConn) Write(data []byte) (int, error) {
	if err := c.write(func(ws *websocket.Conn) error { return ws.WriteMessage(websocket.BinaryMessage, data) }); err != nil {
		return 0, err
	}
	return len(data), nil
}

func (c *webSocketConn) write(send func(*websocket.Conn) error) error {
	ws, err := c.handshake()
	if err != nil {
		return err
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	return socketError(send(ws))
}

// writeFrames sends a message for each frame. The older stompjs loses a frame that is split or
// follows a heart-beat, and it ignores or garbles text that comes as binary.
func (c *webSocketConn) writeFrames(b *frames) error {
	start, bodies := 0, b.bodies
	for _, end := range b.ends {
		frame := b.buffer[start:end]
		send := func(ws *websocket.Conn) error { return ws.WriteMessage(c.kind(utf8.Valid(frame)), frame) }
		if len(bodies) > 0 && bodies[0].offset <= end {
			body := bodies[0]
			send = func(ws *websocket.Conn) error {
				return c.stream(ws, b.buffer[start:body.offset], body, b.buffer[body.offset:end])
			}
			bodies = bodies[1:]
		}
		if err := c.write(send); err != nil {
			return err
		}
		start = end
	}
	return nil
}

// stream sends a frame with a large body, which it reads twice rather than hold.
func (c *webSocketConn) stream(ws *websocket.Conn, head []byte, body Body, tail []byte) error {
	copyTo := func(w io.WriteCloser) error {
		if _, err := w.Write(head); err != nil {
			return err
		}
		if _, err := body.WriteTo(w); err != nil {
			return err
		}
		if _, err := w.Write(tail); err != nil {
			return err
		}
		return w.Close()
	}
	message, err := ws.NextWriter(c.kind(copyTo(transform.NewWriter(io.Discard, encoding.UTF8Validator)) == nil))
	if err != nil {
		return err
	}
	return copyTo(message)
}

func (c *webSocketConn) kind(isUTF8 bool) int {
	if c.text && isUTF8 {
		return websocket.TextMessage
	}
	return websocket.BinaryMessage
}

// CloseWrite closes the WebSocket. Read then discards what the peer sends until it hangs up.
func (c *webSocketConn) CloseWrite() error {
	c.halfClosed.Store(true)
	if err := c.sendClose(); err != nil {
		return err
	}
	if half, ok := As[interface{ CloseWrite() error }](c.Conn); ok {
		return half.CloseWrite()
	}
	return nil
}

// Close interrupts a write that is under way, and otherwise says goodbye first.
func (c *webSocketConn) Close() error {
	if c.writing.TryLock() {
		_ = c.sendClose() // the peer may have gone
		c.writing.Unlock()
	}
	return c.Conn.Close()
}

func (c *webSocketConn) sendClose() error {
	ws, deadline := c.open.Load(), time.Now().Add(closeGrace)
	if ws == nil {
		return ErrHungUp
	}
	if err := c.SetWriteDeadline(deadline); err != nil {
		return err
	}
	return socketError(ws.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseNormalClosure, ""), deadline))
}

// transport is the socket as the library sees it. The library would lift the
// protocol's deadlines, and replace a timeout with an error of its own.
type transport struct {
	net.Conn
	readErr error
	// control says that the next write is a control frame, for which alone the library sets a deadline.
	control bool
}

// transportError passes through the library unchanged.
type transportError struct{ error }

func (t *transport) SetDeadline(time.Time) error { return nil }

func (t *transport) SetWriteDeadline(deadline time.Time) error {
	t.control = !deadline.IsZero()
	return nil
}

func (t *transport) Read(buffer []byte) (int, error) {
	n, err := t.Conn.Read(buffer)
	if err != nil {
		t.readErr = err
		return n, transportError{err}
	}
	return n, nil
}

func (t *transport) Write(data []byte) (int, error) {
	if t.control { // the reader writes it, and no read deadline would end its wait
		defer time.AfterFunc(controlGrace, func() { Cut(t.Conn) }).Stop()
	}
	n, err := t.Conn.Write(data)
	if err != nil {
		return n, transportError{err}
	}
	return n, nil
}

// socketError turns the library's error into what a plain socket would give.
func socketError(err error) error {
	if beneath, ok := errors.AsType[transportError](err); ok {
		return beneath.error
	}
	if _, closed := errors.AsType[*websocket.CloseError](err); closed {
		return io.EOF
	}
	if errors.Is(err, websocket.ErrCloseSent) {
		return ErrHungUp
	}
	return err
}
