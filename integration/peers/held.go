package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/restante-mq/restante/cmd/restante/workload"
	"github.com/restante-mq/restante/storage"
)

// load is Through at one size, with one kind of traffic.
type load struct {
	name, title string
	// lone means one producer and one handler, whatever the flags say.
	lone bool
	// traffic is nil for plain messages.
	traffic func(*storage.Store) workload.System
}

func allLoads() []load {
	return []load{
		{name: "through", title: "Through"},
		{name: "lone", title: "A lone producer and consumer", lone: true},
		{name: "keys", title: "Over " + number(keyCount) + " keys", traffic: withKeys},
		{name: "mixed", title: "Priorities, TTLs, delays and retries", traffic: withMixedTraffic},
	}
}

func (l load) on(store *storage.Store, ownConsumers bool) workload.System {
	if l.traffic != nil {
		return l.traffic(store)
	}
	return newRestante(store, ownConsumers)
}

// heldRun is one load beside one long transaction.
type heldRun struct {
	hold hold
	load load
	// minutes are the one before the transaction began, and then each beside it.
	minutes  []workload.Result
	newcomer probeResult
}

// measureHeld shows how much of its rate a store keeps while another program holds a transaction open.
func (b *bench) measureHeld(ctx context.Context, s site) (err error) {
	if !s.keepsOldRows {
		return errors.New("it is only for PostgreSQL and MariaDB")
	}
	var runs []heldRun
	defer func() { b.printHeld(s, runs) }() // even after an interruption
	for _, h := range b.holds {
		for _, l := range b.loads {
			r := heldRun{hold: h, load: l}
			if err := s.withSettledDatabase(ctx, func(dsn string) error { return b.runHeld(ctx, s, dsn, &r) }); err != nil {
				return fmt.Errorf("%s, %s: %w", h.name, l.name, err)
			}
			runs = append(runs, r)
		}
	}
	return nil
}

func (b *bench) runHeld(ctx context.Context, s site, dsn string, r *heldRun) (err error) {
	settings := b.settings
	settings.Duration, settings.Profile = b.minute, b.profiler.start
	if r.load.lone {
		settings.Producers, settings.Handlers = 1, 1
	}
	other := bystander{site: s, dsn: dsn}
	defer func() { err = errors.Join(err, other.end()) }()

	store, err := openStore(ctx, s.engine, dsn, storage.Options{})
	if err != nil {
		return err
	}
	err = workload.Soak(ctx, r.load.on(store, b.ownConsumers), settings, 1+b.minutes, func(result workload.Result) error {
		b.progress("%s held %s %s %d/%d %s", s.name, r.hold.name, r.load.name, len(r.minutes), b.minutes, describe(result))
		r.minutes = append(r.minutes, result)
		return other.begin(ctx, r.hold)
	})
	if err == nil {
		err = drain(ctx, store)
	}
	if err = errors.Join(err, store.Close()); err != nil {
		return err
	}
	r.newcomer, err = b.probeInChild(ctx, newcomerArgument, probeRequest{
		Engine: s.name, DSN: dsn, Load: r.load.name, Duration: b.minute, Producers: settings.Producers, Handlers: settings.Handlers,
	})
	return err
}

// newcomerArgument makes this program a process that starts beside the held
// transaction, and so remembers nothing from before it.
const newcomerArgument = "probe-held"

func serveNewcomer(ctx context.Context, stdin *json.Decoder, stdout *json.Encoder) error {
	return answerProbe(ctx, stdin, stdout, func(ctx context.Context, store *storage.Store, request probeRequest, result *probeResult) (err error) {
		loads := allLoads()
		i := slices.IndexFunc(loads, func(l load) bool { return l.name == request.Load })
		if i < 0 {
			return fmt.Errorf("no load is named %q", request.Load)
		}
		if err := fill(ctx, store, storage.Message{}, 1); err != nil {
			return err
		}
		if result.FirstMessage, err = timeFirstMessage(ctx, store); err != nil {
			return err
		}
		profiler := profiler{path: request.Profile}
		result.Receive, err = workload.Through.Run(ctx, loads[i].on(store, request.OwnConsumers), workload.Settings{
			Duration: request.Duration, Producers: request.Producers, Handlers: request.Handlers, Profile: profiler.start,
		})
		result.Profiles = profiler.parts
		return errors.Join(err, profiler.err)
	})
}

func (b *bench) printHeld(s site, runs []heldRun) {
	const keptRate = 0.7
	if len(runs) == 0 {
		return
	}
	rows := [][]string{{"Held", "Load", "When", "Before/s", "Beside it/s", "Ratio", "Target", "Met"}}
	course := [][]string{{"Held", "Load"}}
	for minute := range b.minutes {
		course[0] = append(course[0], strconv.Itoa(minute+1))
	}
	course[0] = append(course[0], "New process: open, ms", "First message, ms")
	for _, r := range runs {
		labels, before := []string{r.hold.title, r.load.title}, r.minutes[0].Rate()
		judged := func(when string, result workload.Result) []string {
			kept := result.Rate() / before
			return slices.Concat(labels, []string{when, number(before), number(result.Rate()), times(kept)}, atLeast(kept, keptRate, "x"))
		}
		rows = append(rows, judged("In the last period", r.minutes[b.minutes]), judged("In a new process", r.newcomer.Receive))
		row := slices.Clone(labels)
		for _, minute := range r.minutes[1:] {
			row = append(row, times(minute.Rate()/before))
		}
		course = append(course, append(row, number(milliseconds(r.newcomer.Open)), number(milliseconds(r.newcomer.FirstMessage))))
	}
	b.print("\n## A held transaction on %s\n\nThe load runs for one period of %v, and then for %d beside another program's open transaction. ", s.title, b.minute, b.minutes)
	b.print("Then a new process takes it over for one more, while that transaction is still open.\n")
	b.printTable(3, rows)
	b.print("\nEach period, to the one before the transaction began.\n")
	b.printTable(2, course)
}
