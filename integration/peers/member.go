package main

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/restante-mq/restante/cmd/restante/workload"
)

// memberArgument makes this program one process of a fleet. It reads a [memberRequest], and
// answers once it is ready. It then reads the time to start, and runs until its input ends.
// Its last answer is its CPU profiles.
const memberArgument = "fleet-member"

type memberRequest struct {
	// Contender is a title.
	Engine, Contender, DSN string
	// Tally is the path of the shared counts.
	Tally               string
	Index, Processes    int
	Producers, Handlers int
	Connections         int
	Poll                time.Duration
	OwnConsumers        bool
	Profile             string
	// Schedule paces the producers. Without one they run Through.
	Schedule schedule
}

// member is the producers and the observer of one process.
type member struct {
	memberRequest
	system system
	tally  tally
	// window lets only one producer at a time watch for room.
	window sync.Mutex
}

var errDismissed = errors.New("the run is over")

func serveMember(ctx context.Context, stdin *json.Decoder, stdout *json.Encoder) (err error) {
	m := &member{}
	if err := stdin.Decode(&m.memberRequest); err != nil {
		return err
	}
	e, err := engineNamed(m.Engine)
	if err != nil {
		return err
	}
	contenders := allContenders()
	i := slices.IndexFunc(contenders, func(c contender) bool { return c.title == m.Contender })
	if i < 0 {
		return fmt.Errorf("no system is named %q", m.Contender)
	}
	// The tally stays mapped until the process ends, since a peer's handler may outlive its consumer.
	if m.tally, err = openTally(m.Tally, m.Schedule.Messages); err != nil {
		return err
	}
	m.system, err = contenders[i].open(ctx, e, m.DSN, config{connections: m.Connections, poll: m.Poll, ownConsumers: m.OwnConsumers})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, m.system.Close()) }()
	if err := m.system.Prepare(ctx, []string{workload.Queue}); err != nil {
		return err
	}
	return m.run(ctx, stdin, stdout)
}

func (m *member) run(ctx context.Context, stdin *json.Decoder, stdout *json.Encoder) error {
	ctx, stop := context.WithCancelCause(ctx)
	var working sync.WaitGroup
	defer working.Wait()
	defer stop(nil)
	work := func(job func() error) {
		working.Go(func() {
			if err := job(); err != nil {
				stop(err)
			}
		})
	}
	work(func() error { return m.system.Consume(ctx, workload.Queue, m.Handlers, m) })

	var start time.Time
	if err := stdout.Encode("ready"); err != nil {
		return err
	}
	if err := stdin.Decode(&start); err != nil {
		return err
	}
	go func() {
		stdin.More() // waits for the end of the input
		stop(errDismissed)
	}()
	profiler := profiler{path: m.Profile}
	stopProfile := profiler.start()
	for i := range m.Producers {
		if m.Schedule.Messages > 0 {
			work(func() error { return m.sendOnSchedule(ctx, start, i*m.Processes+m.Index) })
		} else {
			work(func() error { return m.sendFlatOut(ctx) })
		}
	}
	<-ctx.Done()
	stopProfile()
	if err := context.Cause(ctx); !errors.Is(err, errDismissed) {
		return err
	}
	return errors.Join(profiler.err, stdout.Encode(profiler.parts))
}

// send begins a random body with the message's number.
func (m *member) send(ctx context.Context, body []byte, message int) error {
	for word := range slices.Chunk(body, 8) {
		binary.LittleEndian.PutUint64(word, rand.Uint64())
	}
	binary.LittleEndian.PutUint64(body, uint64(message))
	return m.system.Send(ctx, workload.Queue, body)
}

// sendOnSchedule is one of the fleet's producers, which take the messages in turn.
func (m *member) sendOnSchedule(ctx context.Context, start time.Time, first int) error {
	timer, err := newAlarm()
	if err != nil {
		return err
	}
	defer timer.Close()
	body := make([]byte, workload.DefaultBodySize)
	for message := first; message < m.Schedule.Messages && ctx.Err() == nil; message += m.Processes * m.Producers {
		if err := timer.sleepUntil(m.Schedule.due(start, message)); err != nil {
			return err
		}
		if err := m.send(ctx, body, message); err != nil {
			return err
		}
	}
	return nil
}

// sendFlatOut is a producer of Through, whose limit on undelivered messages holds for the fleet as a whole.
func (m *member) sendFlatOut(ctx context.Context) error {
	for body := make([]byte, workload.DefaultBodySize); ctx.Err() == nil; {
		m.window.Lock()
		for m.tally.sent.Load()-m.tally.handled.Load() >= workload.MaxUndelivered && ctx.Err() == nil {
			time.Sleep(2 * time.Millisecond)
		}
		message := m.tally.sent.Add(1)
		m.window.Unlock()
		if err := m.send(ctx, body, int(message)); err != nil {
			return err
		}
	}
	return nil
}

// Handled implements [workload.Observer].
func (m *member) Handled(body []byte) workload.Moment {
	if m.Schedule.Messages == 0 || m.tally.arrivals[binary.LittleEndian.Uint64(body)].CompareAndSwap(0, time.Now().UnixNano()) {
		m.tally.handled.Add(1)
	}
	return 0
}

// Acked implements [workload.Observer].
func (m *member) Acked(workload.Moment) { m.tally.acked.Add(1) }
