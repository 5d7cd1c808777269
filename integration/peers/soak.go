package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/restante-mq/restante/cmd/restante/workload"
	"github.com/restante-mq/restante/storage"
)

// span is the minutes from first to last, counted from 1. The zero value has none.
type span struct{ first, last int }

func (s span) has(minute int) bool { return s.first <= minute && minute <= s.last }

func (s *span) set(text string) error {
	_, err := fmt.Sscanf(text+"\n", "%d-%d\n", &s.first, &s.last)
	if err != nil || s.first < 1 || s.last < s.first {
		return errors.New("give the first and last minute, such as 3-6")
	}
	return nil
}

// soak runs through without a pause, and notes the rate and sizes of each minute.
func (b *bench) soak(ctx context.Context, s site) error {
	if b.snapshot.first > 0 && !s.keepsOldRows {
		return errors.New("-snapshot is not for this engine")
	}
	settings := b.settings
	settings.Duration, settings.Profile = b.minute, b.profiler.start
	var minutes []workload.Result
	var sizes []map[string]int64
	err := s.withStore(ctx, func(store *storage.Store, dsn string) (err error) {
		reader := bystander{site: s, dsn: dsn}
		defer func() { err = errors.Join(err, reader.end()) }()
		prepare := func(minute int) error {
			if b.snapshot.has(minute) {
				return reader.begin(ctx, snapshotHold())
			}
			return reader.end()
		}
		if err := prepare(1); err != nil {
			return err
		}
		system := newRestante(store, b.ownConsumers)
		return workload.Soak(ctx, system, settings, b.minutes, func(result workload.Result) error {
			size, err := s.sizes(ctx, dsn)
			minutes, sizes = append(minutes, result), append(sizes, size)
			b.progress("%s soak %d/%d %s  %s MB", s.name, len(minutes), b.minutes, describe(result), number(megabytes(total(size))))
			return errors.Join(err, prepare(len(minutes)+1))
		})
	})
	if len(minutes) > 0 { // even after an interruption
		b.printSoak(s, minutes, sizes)
	}
	return err
}

func (b *bench) printSoak(s site, minutes []workload.Result, sizes []map[string]int64) {
	const keptRate = 0.8
	rows := [][]string{{"Minute", "Messages/s", "Of the first", fmt.Sprintf("≥ %gx", keptRate), "p99, ms"}}
	for i, minute := range minutes {
		label, kept := strconv.Itoa(i+1), minute.Rate()/minutes[0].Rate()
		if b.snapshot.has(i + 1) {
			label += ", old snapshot"
		}
		rows = append(rows, []string{label, number(minute.Rate()), times(kept), verdict(kept >= keptRate), number(milliseconds(minute.P99))})
	}
	b.print("\n## Soak on %s\n\nThrough, in %d periods of %v. Sizes are in MB, at the end of each.\n", s.title, len(minutes), b.minute)
	b.printTable(1, withSizes(rows, sizes))
}
