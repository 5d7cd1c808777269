package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/restante-mq/restante/cmd/restante/workload"
	"github.com/restante-mq/restante/storage"
)

// probeArgument makes this program a probe: a new process, whose time to open
// and whose memory owe nothing to the filling of the backlog.
const probeArgument = "probe-backlog"

// probeRequest goes to the probe's standard input, as JSON.
type probeRequest struct {
	Engine, DSN, Load   string
	Duration            time.Duration
	Producers, Handlers int
	Messages            int
	OwnConsumers        bool
	Profile             string
}

// probeResult comes from its standard output.
type probeResult struct {
	Open, FirstMessage time.Duration
	Receive, Send      workload.Result
	PeakBytes          int64
	Profiles           [][]byte
}

func serveProbe(ctx context.Context, stdin *json.Decoder, stdout *json.Encoder) error {
	return answerProbe(ctx, stdin, stdout, probe)
}

// answerProbe opens the store that a request names, and has probe fill in the rest of the result.
func answerProbe(ctx context.Context, stdin *json.Decoder, stdout *json.Encoder, probe func(context.Context, *storage.Store, probeRequest, *probeResult) error) error {
	var request probeRequest
	if err := stdin.Decode(&request); err != nil {
		return err
	}
	e, err := engineNamed(request.Engine)
	if err != nil {
		return err
	}
	started := time.Now()
	store, err := openStore(ctx, e, request.DSN, storage.Options{})
	if err != nil {
		return err
	}
	result := probeResult{Open: time.Since(started)}
	if err := errors.Join(probe(ctx, store, request, &result), store.Close()); err != nil {
		return err
	}
	result.PeakBytes = peakResidentBytes()
	return stdout.Encode(result)
}

// probe leaves as many messages ready as it found, for the next round.
func probe(ctx context.Context, store *storage.Store, request probeRequest, result *probeResult) (err error) {
	profiler := profiler{path: request.Profile}
	stopProfile := profiler.start()
	result.FirstMessage, err = timeFirstMessage(ctx, store)
	stopProfile()
	if err != nil {
		return err
	}

	system := newRestante(store, request.OwnConsumers)
	settings := workload.Settings{
		Duration: request.Duration, Producers: request.Producers, Handlers: request.Handlers,
		Backlog: request.Messages, Profile: profiler.start,
	}
	if result.Receive, err = workload.DrainFilled(ctx, system, settings); err != nil {
		return err
	}
	settings.Sends, settings.Duration = max(1, result.Receive.Messages), time.Hour
	result.Send, err = workload.Many.Run(ctx, system, settings)
	result.Profiles = profiler.parts
	return errors.Join(err, profiler.err)
}

func timeFirstMessage(ctx context.Context, store *storage.Store) (time.Duration, error) {
	started := time.Now()
	deliveries, err := store.Receive(ctx, workload.Queue, storage.Wait(time.Minute))
	elapsed := time.Since(started)
	if err == nil && len(deliveries) == 0 {
		err = storage.ErrEmpty
	}
	return elapsed, errors.Join(err, store.Release(ctx, deliveries...))
}

// peakResidentBytes is 0 except on Linux. It avoids getrusage, whose figure
// starts from the parent's.
func peakResidentBytes() int64 {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int64
	_, _ = fmt.Sscan(rest, &kibibytes)
	return kibibytes << 10
}
