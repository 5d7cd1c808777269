package main

import (
	"context"
	"slices"
	"time"

	"github.com/restante-mq/restante/cmd/restante/workload"
)

// pollInterval is for each peer that polls. It is the least that River allows.
const pollInterval = time.Millisecond

// contender is a system that can be measured, in one configuration.
type contender struct {
	// name is for flags and targets. Where several share one, the best counts.
	name, title string
	engines     []string
	// workloads are those it can run. Nil means all.
	workloads []string
	open      func(ctx context.Context, e engine, dsn string, c config) (system, error)
	// lateAcks says that acknowledgements trail far behind the handlers. A drain
	// cut short would leave their work uncounted, so it gets four times as long.
	lateAcks bool
	// spansProcesses says that several processes can share a queue on a server.
	spansProcesses bool
	// polls says that it heeds the config's poll.
	polls bool
	// run, unless nil, replaces the workload's own Run.
	run func(ctx context.Context, s workload.System, settings workload.Settings) (workload.Result, error)
}

// system is a contender on a database.
type system interface {
	workload.System
	Close() error
}

func (c contender) suits(e engine, w workload.Workload) bool {
	return slices.Contains(c.engines, e.name) && (c.workloads == nil || slices.Contains(c.workloads, w.Name))
}

// enginesWhere names the engines that pass a test.
func enginesWhere(passes func(engine) bool) []string {
	var names []string
	for _, e := range allEngines() {
		if passes(e) {
			names = append(names, e.name)
		}
	}
	return names
}

// uninterrupted spares a peer's short call the cost of watching a context,
// which for some drivers is a goroutine a statement.
func uninterrupted(ctx context.Context) context.Context { return context.WithoutCancel(ctx) }
