package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/restante-mq/restante/cmd/restante/workload"
	"github.com/restante-mq/restante/storage"
)

// backlog is a queue whose ready messages, a tenth as many, lie behind a pile of others.
type backlog struct {
	name string
	// pile is nil for the small backlog, with which the others are compared.
	pile func(ctx context.Context, store *storage.Store, count int) error
	// passing says that receiving clears the pile, so the first round is judged as well.
	passing bool
	// target, unless nil, is a row that judges one figure more strictly than the rest.
	target func(this, small backlogSummary) []string
}

func allBacklogs() []backlog {
	return []backlog{
		{name: "small"},
		{name: "pending", target: sendsKept, pile: func(ctx context.Context, store *storage.Store, count int) error {
			return fill(ctx, store, storage.Message{}, count-count/10)
		}},
		{name: "delayed", pile: func(ctx context.Context, store *storage.Store, count int) error {
			return fill(ctx, store, storage.Message{Delay: 24 * time.Hour}, count)
		}},
		{name: "expired", pile: pileExpired, passing: true, target: firstMessageSoon},
		{name: "dead", pile: pileDead},
	}
}

func sendsKept(this, small backlogSummary) []string {
	kept := this.send / small.send
	return append([]string{"Sends behind the pending", times(kept)}, atLeast(kept, 0.9, "x")...)
}

func firstMessageSoon(this, _ backlogSummary) []string {
	seconds := this.firstMessage / 1000
	return append([]string{"The first message behind the expired", number(seconds) + " s"}, atMost(seconds, 1, " s")...)
}

func pileExpired(ctx context.Context, store *storage.Store, count int) error {
	return fill(ctx, store, storage.Message{TTL: time.Microsecond}, count)
}

// pileDead lets messages expire into the dead letters, which is the bulk path there.
func pileDead(ctx context.Context, store *storage.Store, count int) error {
	if err := store.SetPolicy(ctx, workload.Queue, storage.Policy{DeadLetterExpired: true}); err != nil {
		return err
	}
	if err := pileExpired(ctx, store, count); err != nil {
		return err
	}
	swept, err := store.Sweep(ctx)
	if err == nil && swept.DeadLettered != count {
		err = fmt.Errorf("%d of %d messages became dead letters", swept.DeadLettered, count)
	}
	return errors.Join(err, store.SetPolicy(ctx, workload.Queue, storage.Policy{}))
}

// measureBacklogs fills every backlog first, and then has a new process probe each
// in turn, so that drift and the server's background work meet them all alike.
func (b *bench) measureBacklogs(ctx context.Context, s site) (err error) {
	backlogs := []backlog{allBacklogs()[0]}
	for _, chosen := range b.backlogs {
		if chosen.pile != nil {
			backlogs = append(backlogs, chosen)
		}
	}
	dsns := make([]string, len(backlogs))
	for i := len(backlogs) - 1; i >= 0; i-- { // the small one last, so that it gains nothing by a rest
		backlog := backlogs[i]
		b.progress("%s backlog %s: filling", s.name, backlog.name)
		var drop func() error
		if dsns[i], drop, err = s.host.CreateDatabase(ctx); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, drop()) }()
		if err := b.fillBacklog(ctx, s, dsns[i], backlog); err != nil {
			return fmt.Errorf("%s: %w", backlog.name, err)
		}
	}
	probes := make([][]probeResult, len(backlogs))
	for round := range b.rounds {
		for i, backlog := range backlogs {
			result, err := b.probeBacklog(ctx, s, dsns[i])
			if err != nil {
				return fmt.Errorf("%s: %w", backlog.name, err)
			}
			probes[i] = append(probes[i], result)
			b.progress("%s backlog %s %d/%d: first message in %s ms, receive %s/s, send %s/s", s.name, backlog.name, round+1, b.rounds,
				number(milliseconds(result.FirstMessage)), number(result.Receive.Rate()), number(result.Send.Rate()))
		}
	}
	b.printBacklogs(s, backlogs, probes)
	return nil
}

func (b *bench) fillBacklog(ctx context.Context, s site, dsn string, backlog backlog) error {
	// Without a sweeper, the expired messages are still there for the probe.
	store, err := openStore(ctx, s.engine, dsn, storage.Options{DisableSweeper: true})
	if err != nil {
		return err
	}
	if backlog.pile != nil {
		err = backlog.pile(ctx, store, b.pile)
	}
	if err == nil {
		err = fill(ctx, store, storage.Message{}, b.pile/10)
	}
	return errors.Join(err, store.Close())
}

func (b *bench) probeBacklog(ctx context.Context, s site, dsn string) (probeResult, error) {
	return b.probeInChild(ctx, probeArgument, probeRequest{
		Engine: s.name, DSN: dsn, Duration: b.settings.Duration, Producers: b.settings.Producers, Handlers: b.settings.Handlers,
		Messages: min(b.settings.Backlog, b.pile/20),
	})
}

// backlogSummary is the figures of one backlog over its rounds.
type backlogSummary struct {
	open, firstMessage, receive, send, peakMB float64
	// firstReceive is the rate in the first round, straight after the pile was passed.
	firstReceive float64
}

func summarize(probes []probeResult) backlogSummary {
	summary := backlogSummary{
		open:         medianOf(probes, func(p probeResult) float64 { return milliseconds(p.Open) }),
		receive:      medianOf(probes, func(p probeResult) float64 { return p.Receive.Rate() }),
		send:         medianOf(probes, func(p probeResult) float64 { return p.Send.Rate() }),
		firstMessage: milliseconds(probes[0].FirstMessage),
		firstReceive: probes[0].Receive.Rate(),
	}
	for _, p := range probes {
		summary.peakMB = max(summary.peakMB, megabytes(p.PeakBytes))
	}
	return summary
}

func (b *bench) printBacklogs(s site, backlogs []backlog, probes [][]probeResult) {
	const keptRate, mostMB = 0.8, 100
	b.print("\n## Backlogs on %s\n\nIn each of %d rounds a new process opens the store, receives, and sends as many again. ", s.title, b.rounds)
	b.print("The small backlog is %s ready messages, which the delayed, expired and dead piles have behind them. ", number(float64(b.pile/10)))
	b.print("\"First\" is the first round, the only one sure to meet the expired pile. Memory is the highest, and the rest are medians. ")
	b.print("Targets: %gx the small backlog's rates, under %d MB, and no longer to open.\n", keptRate, mostMB)
	rows := [][]string{{"Backlog", "Open, ms", "First message, ms", "First receive/s", "Receive/s", "Send/s", "Peak RSS, MB", "Rates met", "Memory met"}}
	targets := [][]string{{"Case", "Figure", "Target", "Met"}}
	small := summarize(probes[0])
	for i, backlog := range backlogs {
		this := summarize(probes[i])
		label, ratesMet := number(float64(b.pile/10))+" pending", ""
		beside := func(figure, _ float64) string { return number(figure) }
		if backlog.pile != nil {
			label = number(float64(b.pile)) + " " + backlog.name
			kept := min(this.receive/small.receive, this.send/small.send)
			if backlog.passing {
				kept = min(kept, this.firstReceive/small.firstReceive)
			}
			ratesMet = verdict(kept >= keptRate)
			beside = func(figure, base float64) string { return number(figure) + " (" + times(figure/base) + ")" }
		}
		var peak, memoryMet string
		if this.peakMB > 0 {
			peak, memoryMet = number(this.peakMB), verdict(this.peakMB < mostMB)
		}
		rows = append(rows, []string{
			label, beside(this.open, small.open), number(this.firstMessage), beside(this.firstReceive, small.firstReceive),
			beside(this.receive, small.receive), beside(this.send, small.send), cmp.Or(peak, "unknown"), ratesMet, memoryMet,
		})
		if backlog.target != nil {
			targets = append(targets, backlog.target(this, small))
		}
	}
	b.printTable(1, rows)
	if len(targets) > 1 {
		b.printTable(1, targets)
	}
}
