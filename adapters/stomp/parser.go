package stomp

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/restante-mq/restante/adapters/socket"
	"github.com/restante-mq/restante/storage"
)

const (
	// maxHead bounds a frame's command and headers together.
	maxHead    = storage.MaxHeaders
	maxHeaders = 1000
)

// parser reads frames. It allocates only for bytes that have arrived.
type parser struct {
	in      *bufio.Reader
	room    socket.Reserver
	maxBody int
	// version says how headers are written.
	version version
	head    []byte
}

func newParser(in io.Reader, room socket.Reserver) *parser {
	return &parser{in: bufio.NewReaderSize(in, socket.FirstRead), room: room, version: version12}
}

// skipHeartBeats returns when a frame has begun.
func (p *parser) skipHeartBeats() error {
	for {
		c, err := p.in.ReadByte()
		if err != nil {
			return err
		}
		if c != '\n' && c != '\r' && strings.IndexByte(padding, c) < 0 {
			return p.in.UnreadByte()
		}
	}
}

// read overwrites f with the frame that has begun. After an error, f has the headers read so far.
func (p *parser) read(f *frame) error {
	*f = frame{headers: f.headers[:0]}
	err := p.readHead()
	if err == nil {
		err = f.parseHead(p.head, p.version)
	}
	if err == nil {
		f.body, err = p.readBody(f)
	}
	return err
}

// readHead reads through the first empty line.
func (p *parser) readHead() error {
	p.head = p.head[:0]
	for lineStart := 0; ; {
		part, err := p.in.ReadSlice('\n')
		p.head = append(p.head, part...)
		switch {
		case len(p.head) > maxHead:
			return fmt.Errorf("a frame's command and headers are over the limit of %d bytes", maxHead)
		case bytes.IndexByte(part, 0) >= 0:
			return errors.New("a frame has a NUL before the empty line that ends its headers")
		case errors.Is(err, bufio.ErrBufferFull):
			continue
		case err != nil:
			return err
		}
		if line := string(p.head[lineStart:]); line == "\n" || line == "\r\n" {
			p.head = p.head[:lineStart]
			return nil
		}
		lineStart = len(p.head)
	}
}

// parseHead copies each line by itself, so that a header that is kept does not keep the others in memory.
func (f *frame) parseHead(head []byte, v version) error {
	for raw := range bytes.Lines(head) {
		line := strings.TrimSuffix(string(raw[:len(raw)-1]), "\r")
		if f.command == "" {
			f.command = trim(line)
			continue
		}
		name, value, found := cutHeader(line)
		switch {
		case len(f.headers) == maxHeaders:
			return fmt.Errorf("a frame has over %d headers", maxHeaders)
		case !found || name == "":
			return fmt.Errorf("line %d of a frame is not NAME:VALUE", len(f.headers)+2)
		case !f.connects():
			name, value = v.unescape(name), v.unescape(value)
		}
		f.headers = append(f.headers, header{name, value}.fromJMS())
	}
	if v == version10 {
		f.trimValues()
	}
	return nil
}

func (p *parser) readBody(f *frame) ([]byte, error) {
	text, found := f.find("content-length")
	if !found || f.command == "ACK" || f.command == "NACK" { // some clients copy it there from the MESSAGE
		return p.readUntilNUL()
	}
	length, err := header{"content-length", text}.number()
	switch {
	case err != nil:
		return nil, err
	case length < 0:
		return nil, errors.New("content-length is negative")
	case length > int64(p.maxBody):
		return nil, p.errBodyLimit()
	}
	body, err := socket.ReadBody(p.in, int(length), p.room)
	if err != nil {
		return nil, err
	}
	end, err := p.in.ReadByte()
	if err == nil && end != 0 {
		err = fmt.Errorf("the body is longer than its content-length of %d bytes", length)
	}
	return body, err
}

// readUntilNUL reads a body of unknown size. Once that outgrows the read buffer, it reserves room for the largest allowed.
func (p *parser) readUntilNUL() (body []byte, err error) {
	for counted := 0; ; {
		part, err := p.in.ReadSlice(0)
		part = bytes.TrimSuffix(part, []byte{0})
		size, more := len(body)+len(part), errors.Is(err, bufio.ErrBufferFull)
		if size > p.maxBody {
			return nil, p.errBodyLimit()
		}
		if size > cap(body) && body != nil {
			body = append(make([]byte, 0, min(2*size, p.maxBody)), body...)
		}
		body = append(body, part...)
		if more || counted > 0 {
			p.room.Arrived(size - counted)
			counted = size
		}
		if !more && counted > 0 && err == nil {
			err = p.room.Reserve(0) // the body is complete
		}
		if !more {
			return body, err
		}
		if err := p.room.Reserve(p.maxBody - size + 1); err != nil {
			return nil, err
		}
	}
}

func (p *parser) errBodyLimit() error {
	if p.maxBody == 0 {
		return errors.New("the first frame must be CONNECT or STOMP, with no body")
	}
	return fmt.Errorf("the body is over the limit of %d bytes", p.maxBody)
}
