package stomp

import (
	"time"

	"github.com/restante-mq/restante/adapters/internal/stompframe"
	"github.com/restante-mq/restante/internal/async"
)

const (
	fastestHeartBeat = 100 * time.Millisecond
	// missedHeartBeats is how many intervals of silence end a connection.
	missedHeartBeats = 2
	probeInterval    = time.Second
)

// parseHeartBeat returns the agreed intervals, which are zero for none.
func parseHeartBeat(f *stompframe.Frame) (incoming, outgoing time.Duration, err error) {
	slow := func(interval time.Duration) time.Duration {
		if interval == 0 {
			return 0
		}
		return max(interval, fastestHeartBeat)
	}
	sends, wants, err := f.HeartBeat()
	return slow(sends), slow(wants), err
}

// early shortens an agreed interval a little, since some clients allow no lateness.
func early(interval time.Duration) time.Duration {
	return interval - max(interval/20, fastestHeartBeat/2)
}

// sendHeartBeats sends a heart-beat at each interval at which one is wanted.
func (c *connection) sendHeartBeats(interval time.Duration, wanted func() bool) {
	c.heartBeats.Go(func() {
		async.Every(c.ctx, interval, func(time.Time) {
			if wanted() && c.out.Backlog() == 0 {
				c.out.Write(func(out []byte) []byte { return append(out, '\n') }, nil)
			}
		})
	})
}

// probeWhenStuck sends heart-beats while the connection is not being read, as when a send waits for room. Only
// a failed write then shows that the client has gone, which matters if it holds messages or a client-id.
func (c *connection) probeWhenStuck() {
	c.probeOnce.Do(func() {
		var last uint64
		c.sendHeartBeats(probeInterval, func() bool {
			edges := c.in.readEdges.Load()
			stuck := edges == last && edges%2 == 0
			last = edges
			return stuck
		})
	})
}
