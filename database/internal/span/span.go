// Package span does the arithmetic of spans, which are ranges of places in a queue's lanes.
package span

import (
	"cmp"
	"slices"

	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/storage/driver"
)

// Start and End are beyond every place in the lanes that have spans.
const (
	Start = -End
	End   = 1 << 62
)

// Set is spans in order, of which no two touch.
type Set []mappings.Span

// Whole returns the spans that cover the lanes, which must be in order.
func Whole(lanes ...driver.Lane) Set {
	set := make(Set, len(lanes))
	for i, lane := range lanes {
		set[i] = mappings.Span{Lane: int(lane), First: Start, Last: End}
	}
	return set
}

// Cover returns a set that covers the spans with at most limit in each lane. It closes
// the gaps of up to slack places, and then as many of the smallest as it must.
func Cover(spans []mappings.Span, limit int, slack int64) Set {
	sorted := slices.SortedFunc(slices.Values(spans), func(a, b mappings.Span) int {
		return cmp.Or(cmp.Compare(a.Lane, b.Lane), cmp.Compare(a.First, b.First))
	})
	var set Set
	for rest := join(sorted, slack); len(rest) > 0; {
		lane := rest.In(driver.Lane(rest[0].Lane))
		rest = rest[len(lane):]
		if len(lane) > limit {
			lane = join(lane, lane.gaps()[len(lane)-limit-1])
		}
		set = append(set, lane...)
	}
	return set
}

// join closes the gaps of up to slack places between sorted spans.
func join(sorted []mappings.Span, slack int64) (set Set) {
	for _, next := range sorted {
		if n := len(set) - 1; n >= 0 && set[n].Lane == next.Lane && next.First-slack-1 <= set[n].Last {
			set[n].Last = max(set[n].Last, next.Last)
		} else {
			set = append(set, next)
		}
	}
	return set
}

// gaps returns the sizes of one lane's gaps, smallest first.
func (s Set) gaps() []int64 {
	gaps := make([]int64, len(s)-1)
	for i := range gaps {
		gaps[i] = s[i+1].First - s[i].Last - 1
	}
	slices.Sort(gaps)
	return gaps
}

// In returns the spans of some lanes.
func (s Set) In(lanes ...driver.Lane) (in Set) {
	for _, span := range s {
		if slices.Contains(lanes, driver.Lane(span.Lane)) {
			in = append(in, span)
		}
	}
	return in
}

// Between returns the parts of the spans from one place to another.
func (s Set) Between(first, last int64) (parts Set) {
	for _, span := range s {
		span.First, span.Last = max(span.First, first), min(span.Last, last)
		if span.First <= span.Last {
			parts = append(parts, span)
		}
	}
	return parts
}

// First returns the first place of one lane's spans, or End if there are none.
func (s Set) First() int64 {
	if len(s) == 0 {
		return End
	}
	return s[0].First
}

// Covers reports whether each place of the other set is in this one.
func (s Set) Covers(other Set) bool {
	for _, inner := range other {
		covers := func(outer mappings.Span) bool {
			return outer.Lane == inner.Lane && outer.First <= inner.First && inner.Last <= outer.Last
		}
		if !slices.ContainsFunc(s, covers) {
			return false
		}
	}
	return true
}
