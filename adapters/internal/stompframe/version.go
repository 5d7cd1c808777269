package stompframe

import (
	"strings"
)

// Version is a version of the protocol.
type Version string

// The versions.
const (
	Version10 Version = "1.0"
	Version11 Version = "1.1"
	Version12 Version = "1.2"
)

// AppendHeader escapes the name and the value. Version 1.0 has no escapes, so
// there only what would end the name or the line is escaped, and the client sees that.
func (v Version) AppendHeader(out []byte, name, value string) []byte {
	out = append(v.appendEscaped(out, name, true), ':')
	return append(v.appendEscaped(out, value, v != Version10), '\n')
}

func (v Version) appendEscaped(out []byte, text string, colons bool) []byte {
	for i := range len(text) {
		switch c := text[i]; {
		case c == '\\' && v != Version10:
			out = append(out, `\\`...)
		case c == ':' && colons:
			out = append(out, `\c`...)
		case c == '\n':
			out = append(out, `\n`...)
		case c == '\r' && v != Version11:
			out = append(out, `\r`...)
		case c == 0: // it has no escape, and clients would take it for the frame's end
			out = append(out, "\uFFFD"...)
		default:
			out = append(out, c)
		}
	}
	return out
}

// unescape decodes a header's name or value. Text with a backslash that begins
// no escape is from a client that does not escape, so it stays as it is.
func (v Version) unescape(text string) string {
	if v == Version10 || !strings.Contains(text, `\`) {
		return text
	}
	const meanings = "\\:\n\r"
	escapes := `\cnr`
	if v == Version11 {
		escapes = `\cn`
	}
	var plain strings.Builder
	for rest := text; ; {
		before, after, found := strings.Cut(rest, `\`)
		plain.WriteString(before)
		if !found {
			return plain.String()
		}
		if after == "" || strings.IndexByte(escapes, after[0]) < 0 {
			return text
		}
		plain.WriteByte(meanings[strings.IndexByte(escapes, after[0])])
		rest = after[1:]
	}
}
