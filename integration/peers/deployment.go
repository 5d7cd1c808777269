package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/restante-mq/restante/integration/peers/internal/rounds"
)

// deployment is a condition that real systems have, and one process on loopback lacks.
type deployment struct {
	title string
	// processes share the producers and handlers.
	processes int
	// delay is added to each round trip to the server.
	delay time.Duration
}

func (b *bench) measureRoundTrip(ctx context.Context, s site) error {
	return b.measureDeployment(ctx, s, deployment{title: fmt.Sprintf("%v more of round trip", b.roundTrip), processes: 1, delay: b.roundTrip})
}

func (b *bench) measureProcesses(ctx context.Context, s site) error {
	return b.measureDeployment(ctx, s, deployment{title: fmt.Sprintf("%d processes", b.processes), processes: b.processes})
}

// entrant is a contender in a deployment, with its figures.
type entrant struct {
	contender contender
	title     string
	poll      time.Duration
	rounds    []fleetRound
}

func (e *entrant) rate() float64 {
	return medianOf(e.rounds, func(r fleetRound) float64 { return r.rate })
}

func (e *entrant) p99() float64 {
	return medianOf(e.rounds, func(r fleetRound) float64 { return milliseconds(r.p99) })
}

// entrants has a peer that polls twice, if there are several processes. So many polls may crowd
// out its work, so in the second all the processes together poll as often as one does in the first.
func (b *bench) entrants(e engine, d deployment) (entrants []*entrant) {
	for _, c := range b.contenders {
		if !c.spansProcesses || !slices.Contains(c.engines, e.name) {
			continue
		}
		entrants = append(entrants, &entrant{contender: c, title: c.title, poll: b.poll})
		if c.polls && d.processes > 1 {
			poll := b.poll * time.Duration(d.processes)
			entrants = append(entrants, &entrant{contender: c, title: fmt.Sprintf("%s, polling every %v", c.title, poll), poll: poll})
		}
	}
	return entrants
}

func (b *bench) measureDeployment(ctx context.Context, s site, d deployment) error {
	if !slices.Contains([]string{"postgres", "mariadb", "redis"}, s.name) {
		return errors.New("it is only for PostgreSQL, MariaDB and Redis")
	}
	var roundTrip float64
	err := withDeployment(ctx, s, d, func(dsn string) (err error) {
		roundTrip, err = roundTripTo(ctx, s.engine, dsn)
		return err
	})
	if err != nil {
		return err
	}
	entrants := b.entrants(s.engine, d)
	for round := range b.rounds {
		for _, i := range rounds.Order(round, len(entrants)) {
			e := entrants[i]
			r, err := b.runEntrant(ctx, s, d, e)
			if err != nil {
				return fmt.Errorf("%s: %w", e.title, err)
			}
			e.rounds = append(e.rounds, r)
			b.progress("%s, %s %d/%d %-50s %8s/s  steady p99 %s ms", s.name, d.title, round+1, b.rounds, e.title, number(r.rate), number(milliseconds(r.p99)))
		}
	}
	b.printDeployment(s, d, roundTrip, entrants)
	return nil
}

// withDeployment lends use an empty database, at the deployment's distance.
func withDeployment(ctx context.Context, s site, d deployment, use func(dsn string) error) error {
	return s.withSettledDatabase(ctx, func(dsn string) error { return withDelay(ctx, dsn, d.delay, use) })
}

// share is one process's part of all the producers, or of all the handlers.
func (d deployment) share(all int) int { return max(1, all/d.processes) }

func (b *bench) runEntrant(ctx context.Context, s site, d deployment, e *entrant) (r fleetRound, err error) {
	request := memberRequest{
		Engine: s.name, Contender: e.contender.title, Poll: e.poll, OwnConsumers: b.ownConsumers,
		Processes: d.processes, Producers: d.share(b.settings.Producers), Handlers: d.share(b.settings.Handlers),
	}
	// A peer gets a connection for each producer and handler, and two for its own work.
	request.Connections = min(b.connections, request.Producers+request.Handlers+2)
	if e.contender.name == restanteName {
		request.Profile = b.cpuProfile
	}
	run := func(watch watcher) error {
		return withDeployment(ctx, s, d, func(dsn string) error {
			request.DSN = dsn
			return b.runFleet(ctx, request, watch)
		})
	}
	if err := run(r.watchThrough(b.settings.Duration)); err != nil {
		return r, err
	}
	request.Schedule = newSchedule(b.rate, b.settings.Duration)
	err = run(r.watchSchedule(request.Schedule))
	return r, err
}

func (b *bench) printDeployment(s site, d deployment, roundTrip float64, entrants []*entrant) {
	b.print("\n## %s on %s\n\nMedians of %d rounds of %v, with %d producers and %d handlers in each process. ",
		d.title, s.title, b.rounds, b.settings.Duration, d.share(b.settings.Producers), d.share(b.settings.Handlers))
	b.print("A ping to the idle server took %s ms. ", number(roundTrip))
	b.print("Latency is at a steady %s a second, from when a send was due to its handler. ", number(float64(b.rate)))
	b.print("Unhandled messages had not arrived %v after the last was due.\n", latestArrival)

	rows := [][]string{{"System", "Through/s", "p50, ms", "p99, ms", "Unhandled"}}
	if d.delay > 0 {
		rows[0] = append(rows[0], "The proxy in Through, cores")
	}
	var ours *entrant
	var peers []*entrant
	for _, e := range entrants {
		var unhandled float64
		for _, r := range e.rounds {
			unhandled += float64(r.unhandled)
		}
		p50 := medianOf(e.rounds, func(r fleetRound) float64 { return milliseconds(r.p50) })
		row := []string{e.title, number(e.rate()), number(p50), number(e.p99()), number(unhandled)}
		if d.delay > 0 {
			row = append(row, fmt.Sprintf("%.2f", medianOf(e.rounds, func(r fleetRound) float64 { return r.ownCPU })))
		}
		rows = append(rows, row)
		if e.contender.name == restanteName {
			ours = e
		} else {
			peers = append(peers, e)
		}
	}
	b.printTable(1, rows)
	if ours == nil || len(peers) == 0 {
		return
	}
	fastest := slices.MaxFunc(peers, func(x, y *entrant) int { return cmp.Compare(x.rate(), y.rate()) })
	promptest := slices.MinFunc(peers, func(x, y *entrant) int { return cmp.Compare(x.p99(), y.p99()) })
	rate, p99 := ours.rate()/fastest.rate(), ours.p99()/promptest.p99()
	b.print("\nRestante's median divided by the best peer's.\n")
	b.printTable(2, [][]string{
		{"Figure", "Against", "Ratio", "Target", "Met"},
		append([]string{"Through", fastest.title, times(rate)}, atLeast(rate, 1, "x")...),
		append([]string{"p99", promptest.title, times(p99)}, atMost(p99, 1, "x")...),
	})
}
