package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"

	"github.com/restante-mq/restante/cmd/restante/workload"
	"github.com/restante-mq/restante/storage"
)

const keyCount = 1000

// keyed is a store whose sends go round [keyCount] keys.
type keyed struct {
	workload.Restante
	sent *atomic.Int64
}

func withKeys(store *storage.Store) workload.System {
	return keyed{workload.Restante{Store: store}, new(atomic.Int64)}
}

func (k keyed) Send(ctx context.Context, queue string, body []byte) error {
	_, err := k.Store.Send(ctx, queue, storage.Message{Key: strconv.FormatInt(k.sent.Add(1)%keyCount, 10), Body: body})
	return err
}

// measureKeys compares Through without keys, with keys, and with keys beside a stuck one.
func (b *bench) measureKeys(ctx context.Context, s site) error {
	var medians []float64
	err := s.withStore(ctx, func(stuck *storage.Store, _ string) error {
		b.progress("%s keys: filling", s.name)
		if err := blockBehindOneKey(ctx, stuck, b.pile); err != nil {
			return err
		}
		return s.withStore(ctx, func(store *storage.Store, _ string) (err error) {
			medians, err = b.medianThrough(ctx, s.name+" keys",
				variant{workload.Restante{Store: store}, store}, variant{withKeys(store), store}, variant{withKeys(stuck), stuck})
			return err
		})
	})
	if err != nil {
		return err
	}
	b.print("\n## Keys on %s\n\nThrough, as medians of %d rounds of %v.\n", s.title, b.rounds, b.settings.Duration)
	b.printTable(1, [][]string{
		{"Messages", "Per second", "To the row above", "Target"},
		{"Without keys", number(medians[0]), "", ""},
		{"Over " + number(keyCount) + " keys", number(medians[1]), times(medians[1] / medians[0]), "0.7x"},
		{"Beside " + number(float64(b.pile)) + " behind a stuck key", number(medians[2]), times(medians[2] / medians[1]), "0.8x"},
	})
	return nil
}

// blockBehindOneKey leaves count messages waiting for a dead letter that holds their key.
func blockBehindOneKey(ctx context.Context, store *storage.Store, count int) error {
	if err := store.SetPolicy(ctx, workload.Queue, storage.Policy{HoldOnDead: true}); err != nil {
		return err
	}
	if err := fill(ctx, store, storage.Message{Key: "stuck"}, count+1); err != nil {
		return err
	}
	first, err := store.Receive(ctx, workload.Queue)
	if err != nil || len(first) != 1 {
		return errors.Join(err, fmt.Errorf("received %d messages of the stuck key", len(first)))
	}
	if err := first[0].Reject(ctx, "stuck"); err != nil {
		return err
	}
	return drain(ctx, store)
}

// drain acknowledges all that the workload's queue hands out.
func drain(ctx context.Context, store *storage.Store) error {
	for {
		deliveries, err := store.Receive(ctx, workload.Queue, storage.Max(1000))
		if err != nil || len(deliveries) == 0 {
			return err
		}
		if err := store.Ack(ctx, deliveries...); err != nil {
			return err
		}
	}
}
