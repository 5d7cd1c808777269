package stompframe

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

// Unlimited is room for any body.
type Unlimited struct{}

func (Unlimited) Reserve(int) error { return nil }
func (Unlimited) Arrived(int)       {}

// Parser reads frames. It allocates only for bytes that have arrived.
type Parser struct {
	// MaxHead bounds the bytes of a frame's command and headers, MaxHeaders their number, and MaxBody its body.
	MaxHead, MaxHeaders, MaxBody int
	// Version says how headers are written.
	Version Version
	// Respell, unless nil, replaces each header as it is read.
	Respell func(Header) Header
	// BareNULs is for ActiveMQ, which leaves NULs in headers and in text as they are,
	// and puts a line feed after the one that ends a frame.
	BareNULs bool

	in   *bufio.Reader
	room socket.Reserver
	head []byte
}

// NewParser returns a parser of version 1.2 that takes no body until MaxBody is set.
func NewParser(in io.Reader, room socket.Reserver) *Parser {
	return &Parser{MaxHead: storage.MaxHeaders, MaxHeaders: 1000, Version: Version12, in: bufio.NewReaderSize(in, socket.FirstRead), room: room}
}

// SkipHeartBeats returns when a frame has begun.
func (p *Parser) SkipHeartBeats() error {
	for {
		c, err := p.in.ReadByte()
		if err != nil {
			return err
		}
		if c != '\n' && c != '\r' && strings.IndexByte(Padding, c) < 0 {
			return p.in.UnreadByte()
		}
	}
}

// Read overwrites f with the frame that has begun. After an error, f has the headers read so far.
func (p *Parser) Read(f *Frame) error {
	*f = Frame{Headers: f.Headers[:0]}
	err := p.readHead()
	if err == nil {
		err = p.parseHead(f)
	}
	if err == nil {
		f.Body, err = p.readBody(f)
	}
	return err
}

// readHead reads through the first empty line.
func (p *Parser) readHead() error {
	p.head = p.head[:0]
	for lineStart := 0; ; {
		part, err := p.in.ReadSlice('\n')
		p.head = append(p.head, part...)
		switch {
		case len(p.head) > p.MaxHead:
			return fmt.Errorf("a frame's command and headers are over the limit of %d bytes", p.MaxHead)
		case !p.BareNULs && bytes.IndexByte(part, 0) >= 0:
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
func (p *Parser) parseHead(f *Frame) error {
	for raw := range bytes.Lines(p.head) {
		line := strings.TrimSuffix(string(raw[:len(raw)-1]), "\r")
		if f.Command == "" {
			f.Command = Trim(line)
			continue
		}
		name, value, found := cutHeader(line)
		switch {
		case len(f.Headers) == p.MaxHeaders:
			return fmt.Errorf("a frame has over %d headers", p.MaxHeaders)
		case !found || name == "":
			return fmt.Errorf("line %d of a frame is not NAME:VALUE", len(f.Headers)+2)
		case !f.Connects():
			name, value = p.Version.unescape(name), p.Version.unescape(value)
		}
		h := Header{name, value}
		if p.Respell != nil {
			h = p.Respell(h)
		}
		f.Headers = append(f.Headers, h)
	}
	if p.Version == Version10 {
		f.TrimValues()
	}
	return nil
}

func (p *Parser) readBody(f *Frame) ([]byte, error) {
	text, found := f.Find("content-length")
	if !found || f.Command == "ACK" || f.Command == "NACK" { // some clients copy it there from the MESSAGE
		return p.readText()
	}
	length, err := Header{"content-length", text}.Number()
	switch {
	case err != nil:
		return nil, err
	case length < 0:
		return nil, errors.New("content-length is negative")
	case length > int64(p.MaxBody):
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

// readText reads a body that has no content-length.
func (p *Parser) readText() ([]byte, error) {
	body, err := p.readUntilNUL()
	for err == nil && p.BareNULs {
		var more []byte
		if more, err = p.in.Peek(1); err != nil || more[0] == '\n' {
			break
		}
		more, err = p.readUntilNUL()
		if body = append(append(body, 0), more...); len(body) > p.MaxBody {
			return nil, p.errBodyLimit()
		}
	}
	return body, err
}

// readUntilNUL reads a body of unknown size. Once that outgrows the read buffer, it reserves room for the largest allowed.
func (p *Parser) readUntilNUL() (body []byte, err error) {
	for counted := 0; ; {
		part, err := p.in.ReadSlice(0)
		part = bytes.TrimSuffix(part, []byte{0})
		size, more := len(body)+len(part), errors.Is(err, bufio.ErrBufferFull)
		if size > p.MaxBody {
			return nil, p.errBodyLimit()
		}
		if size > cap(body) && body != nil {
			body = append(make([]byte, 0, min(2*size, p.MaxBody)), body...)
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
		if err := p.room.Reserve(p.MaxBody - size + 1); err != nil {
			return nil, err
		}
	}
}

func (p *Parser) errBodyLimit() error {
	if p.MaxBody == 0 {
		return errors.New("the first frame must be CONNECT or STOMP, with no body")
	}
	return fmt.Errorf("the body is over the limit of %d bytes", p.MaxBody)
}

// cutHeader splits a header's line. An option of ActiveMQ's may have "=" for its colon, as it has in a URL.
func cutHeader(line string) (name, value string, found bool) {
	name, value, found = strings.Cut(line, ":")
	if !found && strings.HasPrefix(line, "activemq.") {
		return strings.Cut(line, "=")
	}
	return name, value, found
}
