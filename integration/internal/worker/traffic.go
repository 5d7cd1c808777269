package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/restante-mq/restante/storage"
)

// produce sends a count of numbers from a first one, each as ID and body, and the
// last quarter only after a second cue. It reports the first outage that it meets.
func produce(w *worker) {
	const batch = 25
	store := w.open()
	w.await("open")
	first, count := w.number(0), w.number(1)
	report := sync.OnceFunc(func() { fmt.Println("outage") })
	for sent := 0; sent < count; sent += batch {
		if sent == count*3/4/batch*batch {
			<-w.cues
		}
		messages := make([]storage.Message, min(batch, count-sent))
		for i := range messages {
			number := fmt.Sprint(first + sent + i)
			messages[i] = storage.Message{ID: number, Body: []byte(number)}
		}
		for isOutage(errorOf(store.SendMany(w.ctx, queue, messages))) {
			report()
			time.Sleep(50 * time.Millisecond)
		}
	}
	fmt.Println("sent")
	check(store.Close())
}

// consume reports each ID before it acknowledges it, and each outage that an
// acknowledgement meets. Its argument is the lease. On cue it stops, and shows
// that its store still works.
func consume(w *worker) {
	store := w.open()
	w.await("open")
	consumer := must(store.Consumer(queue, storage.Lease(w.duration(0))))
	ctx, stop := context.WithCancel(w.ctx)
	defer stop()
	go func() {
		<-w.cues
		stop()
	}()
	out := bufio.NewWriter(os.Stdout)
	for {
		taken, err := consumer.NextBatch(ctx, storage.MaxReceive)
		if errors.Is(err, context.Canceled) {
			break
		}
		check(err)
		for _, d := range taken {
			if string(d.Body) != d.ID {
				check(fmt.Errorf("message %q has the body %q", d.ID, d.Body))
			}
			fmt.Fprintln(out, d.ID)
		}
		check(out.Flush())
		if err := store.Ack(w.ctx, taken...); !errors.Is(err, storage.ErrLeaseLost) && isOutage(err) {
			fmt.Println("outage")
		}
	}
	must(store.Receive(w.ctx, queue))
	check(store.Close())
}

// isOutage ends the process for any other error.
func isOutage(err error) bool {
	if errors.Is(err, storage.ErrUnavailable) || errors.Is(err, storage.ErrOutcomeUnknown) {
		return true
	}
	check(err)
	return false
}

func errorOf[T any](_ T, err error) error { return err }
