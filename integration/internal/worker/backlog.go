package main

import (
	"bytes"
	"fmt"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"sync"
	"time"

	"github.com/restante-mq/restante/storage"
)

// fill adds a number of messages in a state, with bodies of a size.
func fill(w *worker) {
	const batch = 1000
	store := w.open()
	count, state := w.number(0), w.args[1]
	message := storage.Message{Body: bytes.Repeat([]byte("x"), w.number(2))}
	switch state {
	case "delayed":
		message.Delay = 24 * time.Hour
	case "expired":
		message.TTL = time.Microsecond
	case "leased", "dead", "acknowledged":
		message.Priority = storage.PriorityOf(9) // ahead of any that are to stay ready
	}
	for ; count > 0; count -= batch {
		size := min(batch, count)
		must(store.SendMany(w.ctx, queue, slices.Repeat([]storage.Message{message}, size)))
		for message.Priority.Level() == 9 && size > 0 {
			taken := must(store.Receive(w.ctx, queue, storage.Max(size), storage.Lease(24*time.Hour)))
			size -= len(taken)
			switch state {
			case "acknowledged":
				check(store.Ack(w.ctx, taken...))
			case "dead":
				var rejecting sync.WaitGroup
				for _, d := range taken {
					rejecting.Go(func() { check(d.Reject(w.ctx, "")) })
				}
				rejecting.Wait()
			}
		}
	}
	check(store.Close())
}

// drain sweeps and empties the queue. It reports the numbers swept and received,
// and the most that any collection found alive on the heap.
func drain(w *worker) {
	debug.SetGCPercent(25)
	peak := make(chan uint64)
	go watchHeap(peak)
	store := w.open()
	swept, received := must(store.Sweep(w.ctx)), 0
	for {
		taken := must(store.Receive(w.ctx, queue, storage.Max(storage.MaxReceive), storage.Lease(time.Hour)))
		if len(taken) == 0 {
			break
		}
		check(store.Ack(w.ctx, taken...))
		received += len(taken)
	}
	fmt.Println(swept.Messages, received, <-peak)
	check(store.Close())
}

func watchHeap(peak chan<- uint64) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for most, tick := uint64(0), time.Tick(time.Millisecond); ; {
		metrics.Read(live)
		most = max(most, live[0].Value.Uint64())
		select {
		case peak <- most:
			return
		case <-tick:
		}
	}
}
