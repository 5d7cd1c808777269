package stomp

import (
	"strconv"
	"strings"

	"github.com/restante-mq/restante/adapters/internal/stompframe"
)

// This file reads the other spellings that ActiveMQ's clients use, so that each means what it says.

// word returns a value that is one of a few words, in lower case and without padding.
func word(value string) string { return strings.ToLower(stompframe.Trim(value)) }

func isTrue(f *stompframe.Frame, name string) bool { return word(f.Get(name)) == "true" }

// isDefault reports whether a header only states the default, as some libraries always do.
func isDefault(h stompframe.Header) bool {
	value := word(h.Value)
	return value == "" || value == "false" || value == "0"
}

// spellDestination reads a bare name as a queue, and JMS's "topic://NAME" and "queue://NAME". Text that
// begins with a slash stays, so that a misspelt kind is an error and makes no queue that nobody reads.
func spellDestination(text string) string {
	text = stompframe.Trim(text)
	if text == "" || text[0] == '/' {
		return text
	}
	if kind, name, found := strings.Cut(text, "://"); found {
		return "/" + kind + "/" + name
	}
	return "/queue/" + text
}

// fromJMS returns STOMP's own header for one that has the name of a JMS field.
func fromJMS(h stompframe.Header) stompframe.Header {
	switch h.Name {
	case "JMSCorrelationID":
		h.Name = "correlation-id"
	case "JMSExpiration":
		h.Name = expiresHeader
	case "JMSPriority":
		h.Name = "priority"
	case "JMSReplyTo":
		h.Name = replyToHeader
	case "JMSTimestamp":
		h.Name = "timestamp"
	case "JMSType":
		h.Name = "type"
	case "JMSDeliveryMode":
		mode := word(h.Value)
		return stompframe.Header{Name: "persistent", Value: strconv.FormatBool(mode != "non_persistent" && mode != "1" && mode != "false")}
	}
	return h
}
