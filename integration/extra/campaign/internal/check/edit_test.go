package check_test

import (
	"testing"
	"time"

	"github.com/restante-mq/restante/integration/extra/campaign/internal/check"
	"github.com/restante-mq/restante/integration/extra/campaign/internal/history"
)

func (s *story) edit(op history.Op, name string) *history.Call {
	return s.call(history.Call{Op: op, Queue: s.queue, Name: name})
}

// sendWithKeys sends the messages "a" and "b" to the keyed queue.
func (s *story) sendWithKeys(a, b string) {
	s.queue = "keyed"
	s.send("a").Messages[0].Key = a
	s.send("b").Messages[0].Key = b
}

func TestKeys(t *testing.T) {
	checkTales(t, []tale{
		{"two of a key are out", breaks(check.Strictness), func(s *story, doctored bool) {
			s.sendWithKeys("one", either(doctored, "two", "one"))
			first := s.take(1, "a")
			s.finish(1, "b")
			s.settle(history.Ack, first)
		}},
		{"a key's messages are swapped", breaks(check.Order), func(s *story, doctored bool) {
			s.sendWithKeys("one", either(doctored, "two", "one"))
			s.finish(1, "b", "a")
		}},
		{"a key goes on during a release", breaks(check.Strictness, check.Order), func(s *story, doctored bool) {
			s.sendWithKeys("one", either(doctored, "two", "one"))
			s.settle(history.Release, s.take(1, "a"))
			s.finish(1, "b", "a")
		}},
		{"a key goes on during a reschedule", breaks(check.Strictness), func(s *story, doctored bool) {
			s.sendWithKeys("one", either(doctored, "two", "one"))
			s.settle(history.Nack, s.take(1, "a"))
			s.edit(history.Reschedule, "a")
			s.finish(1, "b")
			s.finish(2, "a")
		}},
	})
}

func TestEdits(t *testing.T) {
	checkTales(t, []tale{
		{"a message goes although its cancel was refused", breaks(check.Lost), func(s *story, doctored bool) {
			s.send("a")
			s.edit(history.Cancel, "a").Outcome = either(doctored, history.Confirmed, history.Refused)
		}},
		{"a cancelled message is delivered", breaks(check.CameBack), func(s *story, doctored bool) {
			s.send("a")
			s.edit(history.Cancel, "a").Outcome = either(doctored, history.Unknown, history.Confirmed)
			s.finish(1, "a")
		}},
		{"a message is cancelled while it is out", breaks(check.LeaseCut), func(s *story, doctored bool) {
			s.send("a")
			s.take(1, "a")
			s.pass(either(doctored, 2*lease, 0))
			s.edit(history.Cancel, "a")
		}},
		{"a rescheduled message comes early", breaks(check.Untimely), func(s *story, doctored bool) {
			s.send("a").Messages[0].Delay = time.Hour
			s.edit(history.Reschedule, "a").Length = time.Minute
			s.pass(either(doctored, time.Minute, time.Second))
			s.finish(1, "a")
		}},
		{"a paused queue hands out", breaks(check.WhilePaused), func(s *story, doctored bool) {
			s.send("a")
			s.edit(history.Pause, "")
			if !doctored {
				s.edit(history.Resume, "")
			}
			s.finish(1, "a")
		}},
		{"a send after a delete is lost", breaks(check.Lost), func(s *story, doctored bool) {
			s.send("a")
			s.edit(history.Delete, "")
			s.send("b")
			if !doctored {
				s.pending("b")
			}
		}},
		{"a message outlives a delete", breaks(check.CameBack), func(s *story, doctored bool) {
			s.send("a")
			s.edit(history.Delete, "").Outcome = either(doctored, history.Refused, history.Confirmed)
			s.pending("a")
		}},
	})
}
