package serve

import (
	"context"
	"math"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"time"

	"github.com/restante-mq/restante/internal/async"
)

const (
	// baseMemory is about what the process needs beside its messages.
	baseMemory = 64 << 20
	// minHeadroom is for garbage, however little a collection has to scan.
	minHeadroom   = 24 << 20
	memorySamples = 20
	memoryPeriod  = 100 * time.Millisecond
	// calmPeriod takes its place while less than a quarter of the least limit is in use.
	calmPeriod = time.Second
)

// limitMemory keeps adjusting the runtime's soft memory limit, unless GOMEMLIMIT has set one. By
// default the collector lets garbage double the memory that --memory-limit allows.
//
// The limit always stays above what is in use, or a broker with very many clients would do little
// but collect. That headroom grows with the bytes that a collection scans, which leaves out bodies.
func limitMemory(memoryLimit int64) (stop func()) {
	if debug.SetMemoryLimit(-1) != math.MaxInt64 {
		return func() {}
	}
	least := baseMemory + 2*min(memoryLimit, math.MaxInt64/4)
	return async.Background(context.Background(), func(ctx context.Context) {
		defer debug.SetMemoryLimit(math.MaxInt64)
		// A collection counts what is allocated while it runs as live, so the lowest recent sample is the most accurate.
		var recent [memorySamples]int64
		for n := 0; ctx.Err() == nil; n++ {
			recent[n%memorySamples] = memoryInUse()
			inUse := slices.Min(recent[:min(n+1, memorySamples)])
			headroom := min(inUse/3, max(minHeadroom, sumOf("/gc/scan/total:bytes")))
			debug.SetMemoryLimit(max(least, inUse+headroom))
			period := memoryPeriod
			if recent[n%memorySamples] < least/4 {
				period = calmPeriod
			}
			async.Sleep(ctx, period)
		}
	})
}

// memoryInUse is what no collection would free.
func memoryInUse() int64 {
	return sumOf("/gc/heap/live:bytes", "/memory/classes/heap/unused:bytes", "/memory/classes/heap/stacks:bytes",
		"/memory/classes/metadata/other:bytes", "/memory/classes/other:bytes")
}

// sumOf adds up some of the runtime's metrics.
func sumOf(names ...string) (bytes int64) {
	samples := make([]metrics.Sample, len(names))
	for i, name := range names {
		samples[i].Name = name
	}
	metrics.Read(samples)
	for _, sample := range samples {
		bytes += int64(sample.Value.Uint64()) //nolint:gosec // far below the limit
	}
	return bytes
}
