package storage

import (
	"slices"
	"strings"
)

const (
	separator  = "."
	anySegment = "*"
	anyRest    = ">"
)

func checkPattern(pattern string) error {
	if err := checkName("pattern", pattern); err != nil {
		return err
	}
	segments := strings.Split(pattern, separator)
	for i, segment := range segments {
		switch {
		case segment == "":
			return invalid("pattern %q has an empty segment", pattern)
		case segment == anyRest && i < len(segments)-1:
			return invalid("pattern %q has > before its last segment", pattern)
		case len(segment) > 1 && strings.ContainsAny(segment, anySegment+anyRest):
			return invalid("pattern %q has a wildcard inside %q; * and > stand for whole segments", pattern, segment)
		}
	}
	return nil
}

func checkPublishTopic(topic string) error {
	if err := checkName("topic", topic); err != nil {
		return err
	}
	for segment := range strings.SplitSeq(topic, separator) {
		if segment == anySegment || segment == anyRest {
			return invalid("topic %q holds the wildcard %s, which only a subscription may", topic, segment)
		}
	}
	return nil
}

// topicTree holds patterns by segment, so that a match visits only those that fit.
type topicTree struct {
	children map[string]*topicTree
	queues   []string
}

func (t *topicTree) add(pattern, queue string) {
	for segment := range strings.SplitSeq(pattern, separator) {
		if t.children == nil {
			t.children = map[string]*topicTree{}
		}
		if t.children[segment] == nil {
			t.children[segment] = &topicTree{}
		}
		t = t.children[segment]
	}
	t.queues = append(t.queues, queue)
}

// match returns each queue that has a pattern matching topic, once.
func (t *topicTree) match(topic string) []string {
	queues := t.collect(nil, strings.Split(topic, separator))
	slices.Sort(queues)
	return slices.Compact(queues)
}

func (t *topicTree) collect(queues, segments []string) []string {
	if t == nil {
		return queues
	}
	if rest := t.children[anyRest]; rest != nil {
		queues = append(queues, rest.queues...)
	}
	if len(segments) == 0 {
		return append(queues, t.queues...)
	}
	queues = t.children[segments[0]].collect(queues, segments[1:])
	return t.children[anySegment].collect(queues, segments[1:])
}
