package main

import (
	"context"

	"github.com/restante-mq/restante/cmd/restante/workload"
	"github.com/restante-mq/restante/storage"
)

// worked is a store whose handlers are run by Work.
type worked struct{ workload.Restante }

// Consume cannot see Work's acknowledgements, so it counts a message when it is handled. Each worker waits for its
// acknowledgement before it takes another, so the count is ahead by one a handler at most, at both ends of a run.
func (w worked) Consume(ctx context.Context, queue string, handlers int, observer workload.Observer) error {
	return w.Store.Work(ctx, queue, func(_ context.Context, d *storage.Delivery) error {
		observer.Acked(observer.Handled(d.Body))
		return nil
	}, storage.WorkOptions{Concurrency: handlers})
}

// measureWork compares Through by a hand-written loop and by Work.
func (b *bench) measureWork(ctx context.Context, s site) error {
	var rates []float64
	err := s.withStore(ctx, func(store *storage.Store, _ string) (err error) {
		loop := workload.Restante{Store: store}
		rates, err = b.medianThrough(ctx, s.name+" work", variant{loop, store}, variant{worked{loop}, store})
		return err
	})
	if err != nil {
		return err
	}
	b.print("\n## Work on %s\n\nThrough, as medians of %d rounds of %v.\n", s.title, b.rounds, b.settings.Duration)
	b.printTable(1, [][]string{
		{"Handlers", "Per second", "To the row above", "Target"},
		{"In a hand-written loop", number(rates[0]), "", ""},
		{"By Work", number(rates[1]), times(rates[1] / rates[0]), "0.95x"},
	})
	return nil
}
