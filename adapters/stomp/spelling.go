package stomp

import (
	"fmt"
	"strconv"
	"strings"
)

// This file reads the other spellings that ActiveMQ's clients use, so that each means what it says.

const padding = " \t"

func trim(text string) string { return strings.Trim(text, padding) }

// trimValues is for clients that write "name: value", as version 1.0 allows.
func (f *frame) trimValues() {
	for i := range f.headers {
		f.headers[i].value = trim(f.headers[i].value)
	}
}

// word returns a value that is one of a few words, in lower case and without padding.
func word(value string) string { return strings.ToLower(trim(value)) }

func (f *frame) isTrue(name string) bool { return word(f.get(name)) == "true" }

// isDefault reports whether a header only states the default, as some libraries always do.
func (h header) isDefault() bool {
	value := word(h.value)
	return value == "" || value == "false" || value == "0"
}

func (h header) number() (int64, error) {
	n, err := strconv.ParseInt(trim(h.value), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("the header %s is %.40q, not a whole number", h.name, h.value)
	}
	return n, nil
}

// cutHeader splits a header's line. An option of ActiveMQ's may have "=" for its colon, as it has in a URL.
func cutHeader(line string) (name, value string, found bool) {
	name, value, found = strings.Cut(line, ":")
	if !found && strings.HasPrefix(line, optionPrefix) {
		return strings.Cut(line, "=")
	}
	return name, value, found
}

// spellDestination reads a bare name as a queue, and JMS's "topic://NAME" and "queue://NAME". Text that
// begins with a slash stays, so that a misspelt kind is an error and makes no queue that nobody reads.
func spellDestination(text string) string {
	text = trim(text)
	if text == "" || text[0] == '/' {
		return text
	}
	if kind, name, found := strings.Cut(text, "://"); found {
		return "/" + kind + "/" + name
	}
	return "/queue/" + text
}

// fromJMS returns STOMP's own header for one that has the name of a JMS field.
func (h header) fromJMS() header {
	switch h.name {
	case "JMSCorrelationID":
		h.name = "correlation-id"
	case "JMSExpiration":
		h.name = expiresHeader
	case "JMSPriority":
		h.name = "priority"
	case "JMSReplyTo":
		h.name = replyToHeader
	case "JMSTimestamp":
		h.name = "timestamp"
	case "JMSType":
		h.name = "type"
	case "JMSDeliveryMode":
		mode := word(h.value)
		return header{"persistent", strconv.FormatBool(mode != "non_persistent" && mode != "1" && mode != "false")}
	}
	return h
}
