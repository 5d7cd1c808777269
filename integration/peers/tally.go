package main

import (
	"sync/atomic"
	"time"
	"unsafe"
)

// tally is what the processes of a fleet count together. It is in shared
// memory, so that counting costs them no messages to each other.
type tally struct {
	sent, handled, acked *atomic.Int64
	// arrivals has, for each message of a schedule, when it first reached a handler. It is in Unix nanoseconds, and 0 until then.
	arrivals []atomic.Int64
	close    func() error
}

func openTally(path string, messages int) (tally, error) {
	const counters = 3
	memory, unmap, err := shareMemory(path, 8*(counters+messages))
	if err != nil {
		return tally{}, err
	}
	words := unsafe.Slice((*atomic.Int64)(unsafe.Pointer(unsafe.SliceData(memory))), counters+messages)
	return tally{sent: &words[0], handled: &words[1], acked: &words[2], arrivals: words[counters:], close: unmap}, nil
}

// schedule sends at a steady rate, whatever becomes of the messages. The zero value has none.
type schedule struct {
	// Rate is messages a second.
	Rate int
	// WarmUp is how many of the first Messages are left out of the figures.
	Messages, WarmUp int
}

func newSchedule(rate int, duration time.Duration) schedule {
	measured := max(1, int(duration.Seconds()*float64(rate)))
	return schedule{Rate: rate, Messages: measured + measured/3, WarmUp: measured / 3}
}

func (s schedule) due(start time.Time, message int) time.Time {
	return start.Add(time.Duration(message) * time.Second / time.Duration(s.Rate))
}

// latencies run from when each message was due, not from when its producer was free to send it, so a stall
// counts against every message that it held up. One that has reached no handler counts as arriving at the end.
func (s schedule) latencies(start, end time.Time, arrivals []atomic.Int64) (latencies []time.Duration, unhandled int) {
	for message := s.WarmUp; message < s.Messages; message++ {
		arrived := end
		if nanoseconds := arrivals[message].Load(); nanoseconds != 0 {
			arrived = time.Unix(0, nanoseconds)
		} else {
			unhandled++
		}
		latencies = append(latencies, arrived.Sub(s.due(start, message)))
	}
	return latencies, unhandled
}
