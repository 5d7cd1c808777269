package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/restante-mq/restante/cmd/restante/internal/stream"
	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/internal/display"
	"github.com/restante-mq/restante/storage"
)

// receiver hands a queue's messages to standard output or to a handler.
type receiver struct {
	*app
	raw, json, follow, noAck bool
	max, concurrency         int
	wait, lease, timeout     time.Duration
	exec                     nonEmpty
}

func (a *app) receiveCommand() *cobra.Command {
	r := &receiver{app: a}
	command := &cobra.Command{
		Use:   "receive QUEUE",
		Short: "Print a queue's messages and acknowledge them",
		Long: `Print each message's body and a newline, then acknowledge it. Stop when the queue
is empty. Bodies are exact bytes, except that on a terminal control characters
are shown as escapes.

A message is acknowledged only once it has been written in full. A closed pipe,
Ctrl-C or SIGTERM puts the others back at once; after kill -9 they return when
their lease ends. What a pipe has taken counts as written, even if its reader
never reads it: so use --max, not head. If the command fails or is killed, its
output may end within a long message, which then lacks its newline. With --raw
only the exit code shows that, so give a program its bodies with --exec.

--exec runs a shell command for each message, with the whole body on standard
input and RESTANTE_MESSAGE_ID, RESTANTE_MESSAGE_QUEUE, RESTANTE_MESSAGE_TOPIC,
RESTANTE_MESSAGE_KEY, RESTANTE_MESSAGE_ATTEMPT and RESTANTE_HEADER_<NAME> in the
environment. Exit 0 acknowledges. Otherwise the message is retried as the queue's
policy says: by a later run, or by this one with --follow or a --wait longer than
the back-off. A command that is interrupted, passes its --timeout or loses its
lease gets SIGTERM, and is killed 3 seconds later with all that it has started.`,
		Example: `  restante receive orders > orders.txt
  restante receive images --max 1 --raw > photo.jpg
  restante receive orders --json --wait 5s
  restante receive orders --follow --exec './ship "$RESTANTE_MESSAGE_ID"'
  restante receive images --follow --exec ./resize --concurrency 8 --timeout 1m`,
		PreRunE: r.checkFlags,
		RunE:    a.onStore(r.receive),
	}
	flags := command.Flags()
	flags.BoolVar(&r.raw, "raw", false, "print no newline after a body")
	flags.BoolVar(&r.json, "json", false, "print a line of JSON for each message: id, topic, key, attempt, headers, body_base64")
	flags.IntVar(&r.max, "max", 0, "stop after `N` messages, and take no more than that")
	flags.DurationVar(&r.wait, "wait", 0, "stop once the queue has been empty for this long")
	flags.BoolVarP(&r.follow, "follow", "f", false, "keep waiting when the queue is empty")
	flags.DurationVar(&r.lease, "lease", storage.DefaultLease, "how long a message stays hidden from others if this process dies")
	flags.BoolVar(&r.noAck, "no-ack", false, "leave each printed message leased, to return when its lease ends")
	flags.Var(&r.exec, "exec", "run the shell command `CMD` for each message, instead of printing it")
	flags.IntVar(&r.concurrency, "concurrency", 1, "run up to `N` commands of --exec at once")
	flags.DurationVar(&r.timeout, "timeout", 0, "stop a command of --exec after this long, as a failed attempt (default none)")
	return command
}

func (r *receiver) checkFlags(command *cobra.Command, _ []string) error {
	return errors.Join(
		readMax(command, &r.max),
		refuseTogether(command, "raw", "json", "exec"),
		refuseTogether(command, "no-ack", "exec"),
		refuseTogether(command, "follow", "wait"),
		r.checkExecFlags(command),
	)
}

func (r *receiver) receive(ctx context.Context, store *storage.Store, args []string) (err error) {
	if r.exec != "" {
		return r.work(ctx, store, args[0])
	}
	from := &source{receiver: r, store: store, queue: args[0]}
	defer func() { err = errors.Join(err, from.close()) }()
	take := from.consume
	if r.noAck {
		take = from.leaseOnly
	}
	for left := r.max; left > 0 && err == nil; {
		var deliveries []*storage.Delivery
		deliveries, err = take(ctx, min(left, storage.MaxReceive))
		left -= len(deliveries)
		if err == nil {
			err = r.print(ctx, store, deliveries)
		}
	}
	// An interrupt is the normal end of --follow.
	if errors.Is(err, storage.ErrEmpty) || r.follow && errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

// print acknowledges the deliveries that it could write, and releases the rest. It does so
// before it returns, since a strict queue or a key hands out nothing more until then.
func (r *receiver) print(ctx context.Context, store *storage.Store, deliveries []*storage.Delivery) error {
	written, err := r.write(ctx, deliveries)
	ctx, cancel := async.WithGrace(ctx, commitGrace)
	defer cancel()
	if !r.noAck {
		err = errors.Join(err, r.tolerate(ctx, store.Ack(ctx, deliveries[:written]...)))
	}
	return errors.Join(err, r.tolerate(ctx, store.Release(ctx, deliveries[written:]...)))
}

// write returns how many of the deliveries were written in full, and synced if the output is a file.
func (r *receiver) write(ctx context.Context, deliveries []*storage.Delivery) (int, error) {
	records, err := r.format(deliveries)
	if err != nil {
		return 0, err
	}
	written, err := stream.WriteRecords(ctx, r.stdout, records)
	if syncErr := syncIfFile(r.stdout); syncErr != nil {
		written, err = 0, syncErr
	}
	if err != nil {
		return written, fmt.Errorf("%w; the messages not written stay in the queue", err)
	}
	return written, nil
}

func (r *receiver) format(deliveries []*storage.Delivery) ([][]byte, error) {
	records, terminal := make([][]byte, len(deliveries)), isTerminal(r.stdout)
	for i, d := range deliveries {
		if r.json {
			line, err := display.JSON(newMessageJSON(&d.Message, d.Attempt))
			if err != nil {
				return nil, err
			}
			records[i] = line
			continue
		}
		records[i] = d.Body
		if terminal {
			records[i] = []byte(display.Text(string(d.Body)))
		}
		if !r.raw {
			records[i] = append(slices.Clip(records[i]), '\n')
		}
	}
	return records, nil
}

// syncIfFile syncs a regular file, so that a power cut cannot lose output whose messages are acknowledged.
func syncIfFile(out io.Writer) error {
	file, ok := out.(*os.File)
	if !ok {
		return nil
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return err
	}
	// Some file systems cannot sync at all.
	if err := file.Sync(); !errors.Is(err, errors.ErrUnsupported) && !errors.Is(err, syscall.EINVAL) {
		return err
	}
	return nil
}

// tolerate turns an error of settling into a warning if the work can go on: when the message
// was purged or given to another consumer, and with --follow during an outage.
func (r *receiver) tolerate(ctx context.Context, err error) error {
	switch {
	case errors.Is(err, storage.ErrLeaseLost):
		r.log.WarnContext(ctx, "a message was purged or given to another consumer while this one held it", "error", err)
	case r.follow && storage.IsTransient(err):
		r.log.WarnContext(ctx, "cannot settle a message, which may come again when its lease ends", "error", err)
	default:
		return err
	}
	return nil
}
