package mochi

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/restante-mq/restante/delivery"
)

const (
	// maxConnectSize bounds a CONNECT, and maxControlSize any later packet but a PUBLISH.
	maxConnectSize, maxControlSize = 256 << 10, 512 << 10
	// connectMemoryLimit is shared by the CONNECT packets that are larger than [delivery.Allowance].
	connectMemoryLimit = 8 << 20
	// maxReadAhead bounds the bytes that are buffered while the read loop is blocked.
	maxReadAhead = 16 << 10
)

// reader gives mochi a packet once all of it has arrived, within the memory limit.
// mochi itself would allocate whatever size a packet announces.
//
// While the hook blocks mochi's read loop, the reader reads ahead on a goroutine of its own. That
// handles pings and acknowledgements, which may be what ends the wait, and buffers the other packets.
type reader struct {
	net.Conn
	listener *listener
	// connection is nil until the CONNECT has been read.
	connection *connection
	in         *bufio.Reader
	// parts are what mochi has yet to read of the current packet. releaseMemory, unless nil, frees its reservation.
	parts         net.Buffers
	releaseMemory func()
	// small spares most packets an allocation.
	small [256]byte

	// mu guards the rest.
	mu      sync.Mutex
	changed sync.Cond
	// These say which goroutine is using in: the read loop, or the one that reads ahead. At most one is true.
	reading, readingAhead bool
	// blocks counts the waits that are blocking the read loop.
	blocks int
	// ahead has the buffered packets, and failure is the error that followed them.
	ahead     [][]byte
	aheadSize int
	failure   error
}

func newReader(l *listener, conn net.Conn) *reader {
	r := &reader{Conn: conn, listener: l, in: bufio.NewReaderSize(conn, l.hook.server.Options.ClientNetReadBufferSize)}
	r.changed.L = &r.mu
	return r
}

// NetConn returns the underlying connection.
func (r *reader) NetConn() net.Conn { return r.Conn }

// Read never goes past the end of a packet. So when mochi asks for the next, the last one's memory can be freed.
func (r *reader) Read(p []byte) (int, error) {
	if len(r.parts) == 0 {
		r.release()
		if err := r.next(); err != nil {
			r.parts = nil
			return 0, err
		}
	}
	n, _ := r.parts.Read(p) // it fails only to say that it is empty
	return n, nil
}

func (r *reader) release() {
	if r.releaseMemory != nil {
		r.releaseMemory()
		r.releaseMemory = nil
	}
}

// end is called once mochi has finished with the connection.
func (r *reader) end() {
	r.release()
	if r.connection != nil {
		r.connection.endIfAbandoned()
	}
}

// next puts the next packet in parts.
func (r *reader) next() error {
	packet, err := r.nextOrAcquire()
	if packet != nil {
		r.parts = append(r.parts, packet)
	} else if err == nil {
		err = r.readPacket()
		r.mu.Lock()
		r.reading = false
		r.mu.Unlock()
	}
	c := r.connection
	if c == nil || c.client.Properties.ProtocolVersion < 5 {
		return err
	}
	if err == nil {
		r.parts[0] = completeDisconnect(r.parts[0])
		err = checkPacket(r.parts)
	}
	if reason, ok := errors.AsType[packets.Code](err); ok {
		c.sendDisconnect(reason)
	}
	return err
}

// nextOrAcquire returns the next buffered packet. If there is none, and no error, the caller gets the use of the socket.
func (r *reader) nextOrAcquire() (packet []byte, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.readingAhead && len(r.ahead) == 0 {
		r.changed.Wait()
	}
	if len(r.ahead) > 0 {
		packet, r.ahead[0], r.ahead = r.ahead[0], nil, r.ahead[1:]
		r.aheadSize -= len(packet)
		return packet, nil
	}
	r.reading = r.failure == nil
	return nil, r.failure
}

// peek returns the next packet's type and whole size.
func (r *reader) peek() (kind byte, size int, err error) {
	const maxHeaderSize = 5
	for n := 2; n <= maxHeaderSize; n++ {
		header, err := r.in.Peek(n)
		if err != nil {
			return 0, 0, err
		}
		size |= int(header[n-1]&0x7f) << (7 * (n - 2))
		if header[n-1] < 0x80 {
			return header[0] >> 4, n + size, r.checkSize(header[0]>>4, n+size)
		}
	}
	return 0, 0, packets.ErrMalformedVariableByteInteger
}

func (r *reader) checkSize(kind byte, size int) error {
	limit := int(r.listener.hook.server.Options.Capabilities.MaximumPacketSize)
	switch {
	case r.connection == nil && kind != packets.Connect:
		return packets.ErrProtocolViolationRequireFirstConnect
	case r.connection == nil:
		limit = maxConnectSize
	case kind != packets.Publish:
		limit = maxControlSize
	}
	if limit > 0 && size > limit {
		return fmt.Errorf("%w: a %s of %d bytes, where %d are allowed", packets.ErrPacketTooLarge, packets.PacketNames[kind], size, limit)
	}
	return nil
}

func (r *reader) readPacket() error {
	_, size, err := r.peek()
	switch {
	case err != nil:
		return err
	case size <= len(r.small):
		return r.readPart(r.small[:size])
	case size <= delivery.Allowance:
		return r.readPart(make([]byte, size))
	case r.connection == nil:
		return r.readLargeConnect(size)
	default:
		return r.readLarge(size)
	}
}

func (r *reader) readPart(part []byte) error {
	_, err := io.ReadFull(r.in, part)
	r.parts = append(r.parts, part)
	return err
}

// readLargeConnect has memory of its own, so that it takes none from clients that have logged in.
func (r *reader) readLargeConnect(size int) error {
	room := r.listener.hook.connectMemory
	ctx, cancel := context.WithTimeout(r.listener.open, connectTimeout)
	defer cancel()
	if err := room.Acquire(ctx, int64(size)); err != nil {
		return fmt.Errorf("no room for a CONNECT of %d bytes: %w", size, err)
	}
	r.releaseMemory = func() { room.Release(int64(size)) }
	return r.readPart(make([]byte, size))
}

// readLarge takes memory only as the bytes arrive.
func (r *reader) readLarge(size int) error {
	c := r.connection
	r.releaseMemory = c.intake.Done
	for rest := size; rest > 0; {
		if err := c.intake.Reserve(c.ctx, rest); err != nil {
			return err
		}
		c.resetKeepAlive() // a wait for room is not the client's silence
		part := make([]byte, min(rest, delivery.Allowance))
		if err := r.readPart(part); err != nil {
			return err
		}
		c.intake.Arrived(len(part))
		rest -= len(part)
	}
	c.intake.Hold(int64(size)) // mochi makes two copies
	r.releaseMemory = func() {
		c.intake.Hold(-int64(size))
		c.intake.Done()
	}
	return nil
}

// readAhead starts reading ahead, which goes on until stop is called.
func (r *reader) readAhead() (stop func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.blocks++
	if !r.reading && !r.readingAhead && r.failure == nil {
		r.readingAhead = true
		go r.readAheadLoop()
	}
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.blocks--
	}
}

func (r *reader) isReadingAhead() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.readingAhead
}

func (r *reader) readAheadLoop() {
	for more := true; more; {
		_, size, err := r.peek()
		r.mu.Lock()
		more = err == nil && r.blocks > 0 && r.aheadSize+size <= maxReadAhead
		r.readingAhead = more || err != nil // failReadAhead clears it as it records the error
		r.changed.Broadcast()
		r.mu.Unlock()
		if more {
			err = r.readAheadPacket(make([]byte, size))
		}
		if err != nil {
			r.failReadAhead(err)
			return
		}
	}
}

func (r *reader) failReadAhead(failure error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.readingAhead, r.failure = false, failure
	r.connection.peerClosed()
	r.connection.backlog.close()
	r.changed.Broadcast()
}

// readAheadPacket reads one packet. It handles a ping or an acknowledgement, and buffers any other.
func (r *reader) readAheadPacket(packet []byte) error {
	if _, err := io.ReadFull(r.in, packet); err != nil {
		return err
	}
	c, kind := r.connection, packet[0]>>4
	switch {
	case c.ended():
	case kind == packets.Pingreq:
		c.sendPacket(controlPacket(packets.Pingresp, 0))
		return nil
	case isAck(kind):
		if pk, err := decode(packet, c.client.Properties.ProtocolVersion, (*packets.Packet).PubackDecode); err == nil && c.handleAck(&pk) {
			return nil
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ahead, r.aheadSize = append(r.ahead, packet), r.aheadSize+len(packet)
	r.changed.Broadcast()
	return nil
}
