package census

import (
	"math"
	"time"

	"github.com/restante-mq/restante/storage/driver"
)

// A place in the ready lane is the sequence, plus a band for each step of priority below the highest.
const (
	bandWidth int64 = 1 << 56
	pastBands       = 10 * bandWidth
)

// Section is the deliveries of a queue's lane that are in a range of places.
type Section struct {
	Queue  int64
	Lane   driver.Lane
	Places Range
}

// section is a [Section] whose deliveries are all due, or all not, with what is known of them.
type section struct {
	Section
	due bool
	// first is true if it begins with the lane's head.
	first bool
	// read counts its first deliveries, which are all of them if it is whole.
	read  Tally
	whole bool
	// sampled is its share of the sample, which has met so many of its deliveries.
	sampled Tally
	met     int
}

// sectionsOf cuts a lane at the present, or after its head's priority.
func sectionsOf(head Head, now time.Time) []*section {
	cut, end, timed := int64(math.MaxInt64), int64(math.MaxInt64), false
	switch head.Lane {
	case driver.Ready:
		cut, end = (head.Place/bandWidth+1)*bandWidth, pastBands
	case driver.Delayed, driver.InFlight:
		cut, timed = max(head.Place, now.UnixMicro()+1), true
	default:
	}
	var sections []*section
	for i, places := range []Range{{head.Place, cut}, {cut, end}} {
		if places.From < places.To {
			sections = append(sections, &section{Section: Section{head.Queue, head.Lane, places}, due: i == 0 || !timed, first: len(sections) == 0})
		}
	}
	return sections
}

// bands cuts a section of the ready lane by priority. It returns nil if there is nothing to cut.
func (s *section) bands() (bands []*section) {
	if s.Lane != driver.Ready || s.Places.To-s.Places.From <= bandWidth {
		return nil
	}
	for from := s.Places.From; from < s.Places.To; from += bandWidth {
		bands = append(bands, &section{Section: Section{s.Queue, s.Lane, Range{from, from + bandWidth}}, due: true})
	}
	return bands
}

// estimate spreads so many deliveries over the states as those that it has met are, and marks each state that it may have.
func (s *section) estimate(size float64, anyExpired bool) Tally {
	scale := size / float64(s.read.total()+s.sampled.total())
	scaled := func(read, sampled int) int { return max(read, int(math.Round(float64(read+sampled)*scale))) }
	r, m := &s.read, &s.sampled
	t := Tally{Oldest: r.Oldest, QueueStats: driver.QueueStats{
		Ready: scaled(r.Ready, m.Ready), Leased: scaled(r.Leased, m.Leased), Delayed: scaled(r.Delayed, m.Delayed),
		Dead: scaled(r.Dead, m.Dead), Unswept: scaled(r.Unswept, m.Unswept), Bytes: max(r.Bytes, int64(float64(r.Bytes+m.Bytes)*scale)),
	}}
	t.noteOldest(m.Oldest)
	pending := s.Lane != driver.Dead && s.Lane != driver.Expired
	out := s.Lane == driver.InFlight && !s.due
	t.Estimated = driver.Estimated{
		Ready: pending && s.due, Leased: out, Delayed: !s.due, Dead: s.Lane == driver.Dead, Bytes: true,
		Unswept: s.Lane == driver.Expired || pending && anyExpired || out,
		// Only a band of the ready lane is in the order of sending.
		Oldest: out || pending && s.due && (s.Lane != driver.Ready || r.Oldest == 0),
	}
	return t
}
