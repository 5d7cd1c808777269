package main

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/restante-mq/restante/cmd/restante/workload"
	"github.com/restante-mq/restante/storage"
)

// mixedWait is a delay or a back-off. It is short, so that few of Through's undelivered messages are waiting one out.
const mixedWait = 20 * time.Millisecond

// mixed is a store whose traffic uses every priority, TTLs, delays and retries.
type mixed struct{ workload.Restante }

func withMixedTraffic(store *storage.Store) workload.System {
	return mixed{workload.Restante{Store: store}}
}

func oneIn(n int) bool { return rand.IntN(n) == 0 }

// Send gives a TTL only to the upper priorities, which wait least: Through would wait for ever for a
// message that had expired. So those that do expire come on top, and Through never hears of them.
func (m mixed) Send(ctx context.Context, queue string, body []byte) error {
	level := rand.IntN(10)
	messages := []storage.Message{{Priority: storage.PriorityOf(level), Body: body}}
	if level >= 5 {
		messages[0].TTL = 10 * time.Second
	}
	if oneIn(20) {
		messages[0].Delay = mixedWait
	}
	if oneIn(100) {
		messages = append(messages, storage.Message{TTL: time.Microsecond})
	}
	_, err := m.Store.SendMany(ctx, queue, messages)
	return err
}

// Consume fails one first attempt in twenty.
func (m mixed) Consume(ctx context.Context, queue string, handlers int, observer workload.Observer) error {
	consumer, err := m.Store.Consumer(queue)
	if err != nil {
		return err
	}
	defer consumer.Close()
	return workload.Together(ctx, handlers, func(ctx context.Context) error {
		for {
			d, err := consumer.Next(ctx)
			switch {
			case err != nil:
			case len(d.Body) == 0: // it was claimed in the microsecond that it lasts
				err = d.Ack(ctx)
			case d.Attempt == 1 && oneIn(20):
				err = d.NackAfter(ctx, mixedWait, "try again")
			default:
				handled := observer.Handled(d.Body)
				if err = d.Ack(ctx); err == nil {
					observer.Acked(handled)
				}
			}
			if err != nil {
				return err
			}
		}
	})
}
