package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/restante-mq/restante/cmd/restante/internal/stream"
	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/internal/display"
	"github.com/restante-mq/restante/storage"
)

// commitGrace is how long a commit may go on after an interrupt, so that its outcome is known.
const commitGrace = 5 * time.Second

const bodyHelp = `The body is BODY, or else all of standard input. BODY is the text itself, never a
file's name: for a file, write < FILE. With --lines each line is a message, stored
in order and in batches. Each ID is printed once it is durable.

Bodies are exact bytes. Only "\n" ends a line: a carriage return and a byte order
mark stay in the body, and an empty line is an empty message. So receive gives
back the same file, with a final newline if it had none.`

// sender stores standard input or an argument.
type sender struct {
	*app
	publish          bool
	lines, mandatory bool
	id, key          nonEmpty
	priority         int
	headers          []string
	// template has all that the messages share.
	template storage.Message

	// stored counts the messages that are in the store, and unrouted those that matched no subscription.
	stored, unrouted int
}

func (a *app) sendCommand() *cobra.Command {
	s := &sender{app: a}
	return s.complete(&cobra.Command{
		Use:   "send QUEUE [BODY]",
		Short: "Store messages in a queue",
		Long:  "Store messages in a queue, which exists from its first use.\n\n" + bodyHelp,
		Example: `  restante send orders '{"sku": 7}' --id order-7 --header source=shop
  restante send images < photo.jpg
  restante send orders paid --key customer-7
  restante send reminders 'call back' --at '2030-05-17 09:30'
  restante send orders --lines --ttl 24h < orders.txt > ids.txt`,
	})
}

func (a *app) publishCommand() *cobra.Command {
	s := &sender{app: a, publish: true}
	command := s.complete(&cobra.Command{
		Use:   "publish TOPIC [BODY]",
		Short: "Store messages for each queue subscribed to a topic",
		Long: `Store messages for each queue subscribed to a pattern that matches TOPIC, and for
the brokers' subscribers. With neither, nothing is stored and no ID is printed.

` + bodyHelp,
		Example: `  restante subscribe billing 'orders.>'
  restante publish orders.eu.paid '{"sku": 7}'`,
	})
	command.Flags().BoolVar(&s.mandatory, "mandatory", false, "fail if no queue's subscription matches")
	return command
}

// complete gives send or publish the flags and the action that they share.
func (s *sender) complete(command *cobra.Command) *cobra.Command {
	flags := command.Flags()
	flags.BoolVar(&s.lines, "lines", false, "make one message of each line")
	flags.Var(&s.id, "id", "the message's `ID`; sending it again while it is stored adds nothing (default a new UUIDv7)")
	flags.DurationVar(&s.template.TTL, "ttl", 0, "expire this long after being stored, such as 90s or 24h (default never)")
	flags.DurationVar(&s.template.Delay, "delay", 0, "hide from receivers for this long")
	flags.Var((*timeFlag)(&s.template.At), "at", "hide from receivers until this `TIME`, such as "+timeExamples+"; local unless it has a zone")
	flags.Var(&s.key, "key", "of a queue's messages with this `KEY`, hand out one at a time, in order")
	flags.IntVar(&s.priority, "priority", storage.Priority{}.Level(), "from 0 to 9, which is handed out first")
	flags.StringArrayVar(&s.headers, "header", nil, "a header as `NAME=VALUE`; may be repeated")
	command.PreRunE = s.readFlags
	command.RunE = s.onStore(s.send)
	return command
}

func (s *sender) readFlags(command *cobra.Command, _ []string) error {
	if s.priority < 0 || s.priority > 9 {
		return misuse("--priority %d is not between 0 and 9", s.priority)
	}
	s.template.ID, s.template.Key, s.template.Priority = string(s.id), string(s.key), storage.PriorityOf(s.priority)
	s.template.Headers = map[string]string{}
	for _, header := range s.headers {
		name, value, found := strings.Cut(header, "=")
		if !found {
			return misuse("--header %q is not NAME=VALUE", header)
		}
		if _, twice := s.template.Headers[name]; twice {
			return misuse("--header %q is given twice", name)
		}
		s.template.Headers[name] = value
	}
	return errors.Join(refuseTogether(command, "id", "lines"), refuseTogether(command, "delay", "at"))
}

func (s *sender) send(ctx context.Context, store *storage.Store, args []string) error {
	destination, input := args[0], s.stdin
	if len(args) > 1 {
		input = strings.NewReader(args[1])
	} else if isTerminal(s.stdin) {
		s.tell("Reading standard input; end it with Ctrl-D.")
	}
	send := s.sendWhole
	if s.lines {
		send = s.sendLines
	}
	err := send(ctx, store, destination, input)
	if s.unrouted > 0 {
		s.log.WarnContext(ctx, fmt.Sprintf("no subscription matches %q: %s not stored", destination, count(s.unrouted, "message")))
	}
	return err
}

func (s *sender) sendWhole(ctx context.Context, store *storage.Store, destination string, input io.Reader) error {
	limit := int(s.flags.maxBody)
	body, err := async.Await(ctx, func() ([]byte, error) { return io.ReadAll(io.LimitReader(input, int64(limit)+1)) })
	if err != nil {
		return fmt.Errorf("reading the body: %w", err)
	}
	if len(body) > limit {
		return fmt.Errorf("the body is longer than the limit of %d bytes, which --max-body sets; nothing was stored", limit)
	}
	return s.storeBodies(ctx, store, destination, [][]byte{body})
}

func (s *sender) sendLines(ctx context.Context, store *storage.Store, destination string, input io.Reader) error {
	for bodies, err := range stream.Batches(ctx, input, int(s.flags.maxBody)) {
		if err == nil {
			err = s.storeBodies(ctx, store, destination, bodies)
		}
		switch {
		case err == nil:
		case errors.Is(err, storage.ErrInvalid):
			return err
		case errors.Is(err, storage.ErrOutcomeUnknown):
			return fmt.Errorf("%w; %s stored, and perhaps some of the next %d", err, count(s.stored, "line"), len(bodies))
		case errors.As(err, new(*stream.LongLineError)):
			return fmt.Errorf("%w, which --max-body sets; %s stored", err, count(s.stored, "line"))
		default:
			return fmt.Errorf("%w; %s stored", err, count(s.stored, "line"))
		}
	}
	return nil
}

// storeBodies stores bodies and prints their IDs. It takes more than one batch only
// if large headers, repeated for each body, would not fit.
func (s *sender) storeBodies(ctx context.Context, store *storage.Store, destination string, bodies [][]byte) error {
	const headerBytesPerBatch = 4 << 20
	for part := range slices.Chunk(bodies, max(1, headerBytesPerBatch/(1+len(s.key)+len(strings.Join(s.headers, ""))))) {
		receipts, err := s.storeBatch(ctx, store, destination, part)
		if err != nil {
			return err
		}
		if _, err := stream.WriteRecords(ctx, s.stdout, s.idLines(receipts)); err != nil {
			return fmt.Errorf("printing the IDs of stored messages: %w", err)
		}
	}
	return nil
}

func (s *sender) storeBatch(ctx context.Context, store *storage.Store, destination string, bodies [][]byte) ([]storage.Receipt, error) {
	ctx, cancel := async.WithGrace(ctx, commitGrace)
	defer cancel()
	var options []storage.SendOption
	if s.mandatory {
		options = append(options, storage.Mandatory())
	}
	var batch storage.Batch
	add := batch.Send
	if s.publish {
		add = batch.Publish
	}
	for _, body := range bodies {
		message := s.template
		message.Body = body
		add(destination, message, options...)
	}
	result, err := store.Apply(ctx, &batch)
	// The ID may be held by a message that has expired. Only a sweep frees it, and this process ends before its sweeper runs.
	if errors.Is(err, storage.ErrConflict) || err == nil && s.id != "" && result.Receipts[0].Duplicate {
		if swept, _ := store.Sweep(ctx); swept.Messages > 0 { // if the sweep fails, the first answer stands
			result, err = store.Apply(ctx, &batch)
		}
	}
	// Leave a generated ID out of the error, unless the user needs it to find a message that may have been stored.
	if failed, ok := errors.AsType[*storage.WriteError](err); ok && s.id == "" && !errors.Is(err, storage.ErrOutcomeUnknown) {
		err = failed.Err
	}
	return result.Receipts, err
}

// idLines counts the receipts, and returns a line with the ID of each message that is stored.
func (s *sender) idLines(receipts []storage.Receipt) [][]byte {
	lines := make([][]byte, 0, len(receipts))
	for _, receipt := range receipts {
		switch {
		case receipt.Dead:
			s.tell("Message %q is stored already, as a dead letter; nothing was added. To send it again, use restante dead replay.", receipt.ID)
		case receipt.Duplicate:
			s.tell("Message %q is stored already; nothing was added.", receipt.ID)
		case receipt.Queues+receipt.Feeds == 0:
			s.unrouted++
			continue
		}
		s.stored++
		if s.id != "" && isTerminal(s.stdout) {
			receipt.ID = display.Line(receipt.ID)
		}
		lines = append(lines, []byte(receipt.ID+"\n"))
	}
	return lines
}
