package stomp

import (
	"errors"
	"slices"
	"strconv"
	"strings"
)

// version is a version of the protocol.
type version string

const (
	version10 version = "1.0"
	version11 version = "1.1"
	version12 version = "1.2"
)

var errVersion = errors.New("accept-version must offer STOMP 1.0, 1.1 or 1.2")

// negotiate returns the highest version that an accept-version header offers. An empty one offers 1.0.
func negotiate(accepted string) (version, error) {
	offered := strings.FieldsFunc(accepted, func(r rune) bool { return r == ',' || strings.ContainsRune(padding, r) })
	for _, v := range []version{version12, version11} {
		if slices.Contains(offered, string(v)) {
			return v, nil
		}
	}
	if len(offered) > 0 && !slices.Contains(offered, string(version10)) {
		return version10, errVersion
	}
	return version10, nil
}

// appendHeader escapes the name and the value. Version 1.0 has no escapes, so
// there only what would end the name or the line is escaped, and the client sees that.
func (v version) appendHeader(out []byte, name, value string) []byte {
	out = append(v.appendEscaped(out, name, true), ':')
	return append(v.appendEscaped(out, value, v != version10), '\n')
}

func (v version) appendEscaped(out []byte, text string, colons bool) []byte {
	for i := range len(text) {
		switch c := text[i]; {
		case c == '\\' && v != version10:
			out = append(out, `\\`...)
		case c == ':' && colons:
			out = append(out, `\c`...)
		case c == '\n':
			out = append(out, `\n`...)
		case c == '\r' && v != version11:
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
func (v version) unescape(text string) string {
	if v == version10 || !strings.Contains(text, `\`) {
		return text
	}
	const meanings = "\\:\n\r"
	escapes := `\cnr`
	if v == version11 {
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

// messageID returns the message-id header for an ID. One that an ACK of this version could not bring back is quoted.
func (v version) messageID(id string) string {
	if v == version11 && strings.HasSuffix(id, "\r") || v == version10 && (strings.ContainsAny(id, "\r\n") || trim(id) != id) {
		return strconv.Quote(id)
	}
	return id
}
