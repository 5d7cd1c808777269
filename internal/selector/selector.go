// Package selector parses and evaluates JMS message selectors, such as
// "region = 'north' AND weight > 2.5".
//
// JMS gives each property a type, and here every header is text. So a header is
// read as a number or a truth value wherever the selector uses it as one.
package selector

import (
	"fmt"
	"time"
	"unicode/utf8"
)

const (
	// MaxSize is the most bytes in a selector.
	MaxSize = 4096
	// MaxDepth is how deeply parentheses, NOT and signs may nest.
	MaxDepth = 64
	// MaxLike is the most characters in the pattern of a LIKE.
	MaxLike = 255
)

// Message is what a selector can see of a message.
type Message struct {
	ID, Topic, Key string
	// Priority is from 0 to 9.
	Priority      int
	Timestamp     time.Time
	NonPersistent bool
	// Headers are as the store keeps them, with "correlation-id", "reply-to" and "type".
	Headers map[string]string
}

// Selector is a condition on messages. It never changes, so it may be shared. A nil one matches every message.
type Selector struct {
	text string
	root *node
}

// Parse returns nil for a text that is empty or blank, which JMS takes as no selector.
func Parse(text string) (*Selector, error) {
	if len(text) > MaxSize {
		return nil, fmt.Errorf("the selector has %d bytes, and the limit is %d", len(text), MaxSize)
	}
	if !utf8.ValidString(text) {
		return nil, fmt.Errorf("the selector %.40q is not UTF-8", text)
	}
	root, err := parse(text)
	if root == nil {
		return nil, err
	}
	return &Selector{text: text, root: root}, nil
}

// Match reports whether the condition is true of a message, and so neither false nor unknown.
func (s *Selector) Match(m *Message) bool {
	return s == nil || s.root.truth(m) == yes
}

// String returns the text that was parsed, or "" for no selector.
func (s *Selector) String() string {
	if s == nil {
		return ""
	}
	return s.text
}
