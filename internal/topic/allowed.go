package topic

import (
	"slices"
	"strings"
)

// Allowed is a list of valid patterns, which allows the names that fit any of
// them. Nil allows every name.
type Allowed struct {
	patterns [][]string
	// longest is the most segments that a pattern has.
	longest int
}

// Allow with no pattern allows nothing.
func Allow(patterns ...string) *Allowed {
	a := &Allowed{}
	for _, pattern := range patterns {
		segments := strings.Split(pattern, separator)
		a.patterns = append(a.patterns, segments)
		a.longest = max(a.longest, len(segments))
	}
	return a
}

// CoversMQTT is Covers for an MQTT topic or filter, by the store's name for it.
func (a *Allowed) CoversMQTT(filter string) bool { return a == nil || a.Covers(PatternOf(filter)) }

// Covers reports whether a dotted name is allowed, or every name that fits a pattern.
// It compares a one-segment wildcard as plain text, so only a wildcard in the list allows it.
func (a *Allowed) Covers(pattern string) bool {
	if a == nil {
		return true
	}
	// Segments past the longest pattern's make no difference.
	segments := strings.SplitN(pattern, separator, a.longest+2)
	last := len(segments) - 1
	if segments[last] != anyRest {
		return a.allows(segments)
	}
	// Names of different lengths may be allowed by different patterns, so each length is tried.
	segments = append(segments[:last], slices.Repeat([]string{anySegment}, a.longest+1-last)...)
	for length := max(last, 1); length <= len(segments); length++ {
		if !a.allows(segments[:length]) {
			return false
		}
	}
	return true
}

func (a *Allowed) allows(name []string) bool {
	return slices.ContainsFunc(a.patterns, func(pattern []string) bool {
		name := name
		if last := len(pattern) - 1; pattern[last] == anyRest {
			pattern, name = pattern[:last], name[:min(last, len(name))]
		}
		return slices.EqualFunc(pattern, name, func(want, segment string) bool { return want == anySegment || want == segment })
	})
}
