package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// fleetPatience is how long a fleet may take over its first acknowledgement.
	fleetPatience = 30 * time.Second
	// latestArrival is how long it may run behind its schedule's end. A peer that skips a message takes all of it.
	latestArrival = 5 * time.Second
)

// watcher measures a fleet that has started. The fleet stops when it returns.
type watcher func(ctx context.Context, t tally, start time.Time) error

// runFleet starts the request's processes, which send to one queue and consume it.
func (b *bench) runFleet(ctx context.Context, request memberRequest, watch watcher) (err error) {
	folder, err := os.MkdirTemp("", "restante-peers-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	request.Tally = filepath.Join(folder, "tally")
	t, err := openTally(request.Tally, request.Schedule.Messages)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, t.close()) }()

	// The first failure kills all the processes.
	group, ctx := errgroup.WithContext(ctx)
	var members []*memberProcess
	group.Go(func() error {
		// They start one by one, since the peers cannot make their tables concurrently.
		for index := range request.Processes {
			request.Index = index
			m, err := startMember(ctx, request)
			if err != nil {
				return err
			}
			members = append(members, m)
			group.Go(m.wait)
		}
		start := time.Now().Round(0) // the wall clock, which the processes share
		for _, m := range members {
			if err := json.NewEncoder(m.stdin).Encode(start); err != nil {
				return err
			}
		}
		err := watch(ctx, t, start)
		for _, m := range members {
			err = errors.Join(err, m.stdin.Close())
		}
		return err
	})
	err = group.Wait()
	for _, m := range members {
		b.profiler.parts = append(b.profiler.parts, m.profiles...)
		if err == nil {
			fmt.Fprint(b.stderr, m.stderr.String())
		}
	}
	return err
}

// memberProcess is a [member], as its parent sees it.
type memberProcess struct {
	command  *exec.Cmd
	stdin    io.WriteCloser
	stdout   *json.Decoder
	stderr   strings.Builder
	profiles [][]byte
}

// startMember returns once the process is ready.
func startMember(ctx context.Context, request memberRequest) (m *memberProcess, err error) {
	m = &memberProcess{}
	if m.command, err = childCommand(ctx, memberArgument, &m.stderr); err != nil {
		return nil, err
	}
	if m.stdin, err = m.command.StdinPipe(); err != nil {
		return nil, err
	}
	stdout, err := m.command.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := m.command.Start(); err != nil {
		return nil, err
	}
	m.stdout = json.NewDecoder(stdout)
	var ready string
	if err := errors.Join(json.NewEncoder(m.stdin).Encode(request), m.stdout.Decode(&ready)); err != nil {
		return nil, errors.Join(err, m.stdin.Close(), m.wait())
	}
	return m, nil
}

func (m *memberProcess) wait() error {
	unanswered := m.stdout.Decode(&m.profiles)
	if err := m.command.Wait(); err != nil {
		return fmt.Errorf("a process of the fleet: %w: %s", err, strings.TrimSpace(m.stderr.String()))
	}
	return unanswered
}

// fleetRound is a fleet's figures from one run of Through and one on a schedule.
type fleetRound struct {
	rate float64
	// ownCPU is the cores that this process used during Through. It does nothing then but run the proxy.
	ownCPU    float64
	p50, p99  time.Duration
	unhandled int
}

// watchThrough counts acknowledgements, after a warm-up.
func (r *fleetRound) watchThrough(duration time.Duration) watcher {
	return func(ctx context.Context, t tally, start time.Time) error {
		if err := pauseUntil(ctx, start.Add(fleetPatience), func() bool { return t.acked.Load() > 0 }); err != nil {
			return err
		}
		if t.acked.Load() == 0 {
			return fmt.Errorf("no message got through in %v", fleetPatience)
		}
		if err := pause(ctx, duration/3); err != nil {
			return err
		}
		cpuBefore, errBefore := ownCPUTime()
		began, before := time.Now(), t.acked.Load()
		err := pause(ctx, duration)
		acked, elapsed := t.acked.Load()-before, time.Since(began).Seconds()
		cpuAfter, errAfter := ownCPUTime()
		r.rate, r.ownCPU = float64(acked)/elapsed, (cpuAfter-cpuBefore).Seconds()/elapsed
		return errors.Join(errBefore, err, errAfter)
	}
}

// watchSchedule waits for every message to reach a handler.
func (r *fleetRound) watchSchedule(s schedule) watcher {
	return func(ctx context.Context, t tally, start time.Time) error {
		err := pauseUntil(ctx, s.due(start, s.Messages).Add(latestArrival), func() bool { return t.handled.Load() == int64(s.Messages) })
		latencies, unhandled := s.latencies(start, time.Now(), t.arrivals)
		slices.Sort(latencies)
		percentile := func(share float64) time.Duration {
			return latencies[int(math.Ceil(share*float64(len(latencies))))-1]
		}
		r.p50, r.p99, r.unhandled = percentile(0.5), percentile(0.99), unhandled
		return err
	}
}

func pause(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// pauseUntil returns nil at the deadline too.
func pauseUntil(ctx context.Context, deadline time.Time, done func() bool) (err error) {
	for err == nil && !done() && time.Now().Before(deadline) {
		err = pause(ctx, 10*time.Millisecond)
	}
	return err
}
