package stomp

import (
	"fmt"
	"strconv"
)

// frame is a frame that a client has sent.
type frame struct {
	command string
	headers []header
	body    []byte
}

type header struct{ name, value string }

// connects reports whether it is the opening frame, whose headers have no escapes.
func (f *frame) connects() bool { return f.command == "CONNECT" || f.command == "STOMP" }

// find returns the first header of that name, which is the one that counts.
func (f *frame) find(name string) (value string, found bool) {
	for _, h := range f.headers {
		if h.name == name {
			return h.value, true
		}
	}
	return "", false
}

func (f *frame) get(name string) string {
	value, _ := f.find(name)
	return value
}

func (f *frame) require(name string) (string, error) {
	if value := f.get(name); value != "" {
		return value, nil
	}
	return "", fmt.Errorf("%s needs the header %s", f.command, name)
}

func appendNumber(out []byte, name string, n int64) []byte {
	return append(strconv.AppendInt(append(append(out, name...), ':'), n, 10), '\n')
}

const frameEnd = "\x00\n"

// appendBody ends a frame.
func appendBody(out, body []byte) []byte {
	return append(append(append(out, '\n'), body...), frameEnd...)
}
