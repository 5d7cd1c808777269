package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/restante-mq/restante/cmd/restante/workload"
)

// config is the command line.
type config struct {
	measurements []measurement
	// engines is nil unless the flag was given.
	engines    []engine
	workloads  []workload.Workload
	contenders []contender

	// chosenRounds is 0 unless the flag was given.
	chosenRounds int
	everyRound   bool
	settings     workload.Settings
	ownConsumers bool
	connections  int
	poll         time.Duration
	cpuProfile   string

	backlogs      []backlog
	pile          int
	subscriptions int
	minutes       int
	minute        time.Duration
	command       string
	snapshot      span

	holds     []hold
	loads     []load
	counted   int
	roundTrip time.Duration
	processes int
	rate      int
}

// parseFlags reports its errors on stderr.
func parseFlags(args []string, stderr io.Writer) (config, error) {
	c := config{measurements: allMeasurements()[:1], workloads: workload.All(), contenders: allContenders(), backlogs: allBacklogs()}
	c.poll, c.holds, c.loads = pollInterval, allHolds(), allLoads()
	flags := flag.NewFlagSet("peers", flag.ContinueOnError)
	flags.SetOutput(stderr)
	choose(flags, "measure", "compare", &c.measurements, allMeasurements(), func(m measurement) string { return m.name })
	choose(flags, "engines", "those that suit the measurement", &c.engines, allEngines(), func(e engine) string { return e.name })
	choose(flags, "workloads", "all", &c.workloads, workload.All(), func(w workload.Workload) string { return w.Name })
	choose(flags, "systems", "all", &c.contenders, allContenders(), func(c contender) string { return c.name })
	flags.Func("rounds", "the `number` of rounds (default 9 for compare and work, 5 for backlog, keys and counts, 3 for the rest that have rounds)", setPositive(&c.chosenRounds))
	flags.BoolVar(&c.everyRound, "every-round", false, "run every system in every round, even where no target needs it")
	flags.DurationVar(&c.settings.Duration, "duration", workload.DefaultDuration, "the `time` of one run; a third of it for wake")
	positive(flags, "producers", &c.settings.Producers, workload.DefaultProducers, "concurrent producers")
	positive(flags, "handlers", &c.settings.Handlers, workload.DefaultHandlers, "concurrent handlers")
	positive(flags, "drain", &c.settings.Backlog, workload.DefaultBacklog, "messages to drain")
	flags.BoolVar(&c.ownConsumers, "own-consumers", false, "give each of Restante's handlers a Consume loop, instead of one shared Consumer")
	positive(flags, "connections", &c.connections, 64, "connections in a peer's pool, on a server")
	flags.StringVar(&c.cpuProfile, "cpuprofile", "", "write a CPU profile of the timed parts of Restante's runs to `file`")
	flags.StringVar(&c.command, "command", "", "the `file` of restante that idle and import run, instead of a new build")
	choose(flags, "backlogs", "all", &c.backlogs, allBacklogs(), func(b backlog) string { return b.name })
	positive(flags, "pile", &c.pile, 1_000_000, "messages in a large backlog or purge; a small one, and a fill in space, has a tenth")
	positive(flags, "subscriptions", &c.subscriptions, 10_000, "subscriptions that do not match, in fanout")
	positive(flags, "minutes", &c.minutes, 10, "minutes of soak, or of a held transaction")
	flags.DurationVar(&c.minute, "minute", time.Minute, "the `time` that a minute of soak or held lasts")
	flags.Func("snapshot", "hold an old snapshot through these `minutes` of soak, such as 3-6", c.snapshot.set)
	choose(flags, "holds", "all", &c.holds, allHolds(), func(h hold) string { return h.name })
	choose(flags, "loads", "all", &c.loads, allLoads(), func(l load) string { return l.name })
	positive(flags, "counted", &c.counted, 10_000_000, "messages in counts, to compare with 100,000 or a tenth, whichever is less")
	flags.DurationVar(&c.roundTrip, "round-trip", time.Millisecond, "the `time` that round-trip adds to each exchange with the server")
	positive(flags, "processes", &c.processes, 16, "processes that share the producers and handlers, in processes")
	positive(flags, "rate", &c.rate, 1000, "messages a second at which round-trip and processes measure latency")
	if err := flags.Parse(args); err != nil {
		return c, err
	}
	err := c.check(flags.Args())
	if err != nil {
		fmt.Fprintln(stderr, "peers:", err)
	}
	return c, err
}

func (c config) check(arguments []string) error {
	switch {
	case len(arguments) > 0:
		return fmt.Errorf("%q is not a flag; see -h", arguments[0])
	case min(c.settings.Duration, c.minute) < time.Millisecond:
		return errors.New("-duration and -minute must be a millisecond or more")
	case min(c.pile, c.counted) < 100:
		return errors.New("-pile and -counted must be 100 or more")
	case c.roundTrip <= 0:
		return errors.New("-round-trip must be above 0")
	case c.snapshot.last > c.minutes:
		return errors.New("-snapshot goes past the last of the -minutes")
	}
	return nil
}

func (c config) enginesOf(m measurement) []engine {
	if c.engines != nil {
		return c.engines
	}
	return slices.DeleteFunc(allEngines(), func(e engine) bool { return m.engines != nil && !slices.Contains(m.engines, e.name) })
}

// choose adds a flag that picks from all by a list of names.
func choose[T any](flags *flag.FlagSet, name, byDefault string, chosen *[]T, all []T, nameOf func(T) string) {
	var known []string
	for _, item := range all {
		known = append(known, nameOf(item))
	}
	list := strings.Join(slices.Compact(known), ",")
	flags.Func(name, fmt.Sprintf("a `list` from %s (default %s)", list, byDefault), func(text string) error {
		names := strings.Split(text, ",")
		for _, name := range names {
			if !slices.Contains(strings.Split(list, ","), name) {
				return fmt.Errorf("%q is not one of %s", name, list)
			}
		}
		*chosen = slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !slices.Contains(names, nameOf(item)) })
		return nil
	})
}

func positive(flags *flag.FlagSet, name string, value *int, byDefault int, what string) {
	*value = byDefault
	flags.Func(name, fmt.Sprintf("the `number` of %s (default %d)", what, byDefault), setPositive(value))
}

func setPositive(value *int) func(string) error {
	return func(text string) (err error) {
		if *value, err = strconv.Atoi(text); err != nil || *value < 1 {
			return errors.New("give a whole number above 0")
		}
		return nil
	}
}
