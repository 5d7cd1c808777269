package topic

import (
	"slices"
	"strings"
)

// Overlaps reports whether a dotted name is in the list, or any name that fits a pattern.
func (a *Allowed) Overlaps(pattern string) bool {
	if a == nil {
		return true
	}
	// Segments past the longest pattern's make no difference.
	segments := strings.SplitN(pattern, separator, a.longest+2)
	return slices.ContainsFunc(a.patterns, func(listed []string) bool { return overlap(listed, segments) })
}

func overlap(a, b []string) bool {
	isRest := func(segments []string) bool { return len(segments) == 1 && segments[0] == anyRest }
	for ; !isRest(a) && !isRest(b); a, b = a[1:], b[1:] {
		if len(a) == 0 || len(b) == 0 {
			return len(a) == len(b)
		}
		if a[0] != b[0] && a[0] != anySegment && b[0] != anySegment {
			return false
		}
	}
	return true
}
