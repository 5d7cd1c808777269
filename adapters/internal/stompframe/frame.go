// Package stompframe reads and writes STOMP frames, for the server and for the relay's client.
package stompframe

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Frame is a frame that has been read.
type Frame struct {
	Command string
	Headers []Header
	Body    []byte
}

// Header has no escapes left.
type Header struct{ Name, Value string }

// Connects reports whether it is the opening frame, whose headers have no escapes.
func (f *Frame) Connects() bool { return f.Command == "CONNECT" || f.Command == "STOMP" }

// Find returns the first header of that name, which is the one that counts.
func (f *Frame) Find(name string) (value string, found bool) {
	for _, h := range f.Headers {
		if h.Name == name {
			return h.Value, true
		}
	}
	return "", false
}

// Get returns the first header of that name, or "".
func (f *Frame) Get(name string) string {
	value, _ := f.Find(name)
	return value
}

// Require is Get for a header that must have a value.
func (f *Frame) Require(name string) (string, error) {
	if value := f.Get(name); value != "" {
		return value, nil
	}
	return "", fmt.Errorf("%s needs the header %s", f.Command, name)
}

// HeartBeat returns the intervals that a CONNECT or CONNECTED frame offers and asks for, which are zero for none.
func (f *Frame) HeartBeat() (sends, wants time.Duration, err error) {
	text, found := f.Find("heart-beat")
	if !found {
		return 0, 0, nil
	}
	interval := func(part string) time.Duration {
		ms, failure := strconv.ParseUint(strings.TrimSpace(part), 10, 31)
		if failure != nil {
			err = fmt.Errorf("heart-beat is %.40q, not two numbers of milliseconds with a comma between", text)
		}
		return time.Duration(ms) * time.Millisecond
	}
	first, second, _ := strings.Cut(text, ",")
	sends, wants = interval(first), interval(second)
	return sends, wants, err
}

// AppendNumber appends a header whose name needs no escapes.
func AppendNumber(out []byte, name string, n int64) []byte {
	return append(strconv.AppendInt(append(append(out, name...), ':'), n, 10), '\n')
}

// End follows a body.
const End = "\x00\n"

// AppendBody ends a frame.
func AppendBody(out, body []byte) []byte {
	return append(append(append(out, '\n'), body...), End...)
}

// Padding is what some clients put around a value.
const Padding = " \t"

// Trim removes padding.
func Trim(text string) string { return strings.Trim(text, Padding) }

// TrimValues is for clients that write "name: value", as version 1.0 allows.
func (f *Frame) TrimValues() {
	for i := range f.Headers {
		f.Headers[i].Value = Trim(f.Headers[i].Value)
	}
}

// Number reads the value as a whole number.
func (h Header) Number() (int64, error) {
	n, err := strconv.ParseInt(Trim(h.Value), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("the header %s is %.40q, not a whole number", h.Name, h.Value)
	}
	return n, nil
}
