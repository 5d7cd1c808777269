package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage"
)

const (
	// handlerGrace is how long a handler has to end once it is asked to.
	handlerGrace = 3 * time.Second
	// The shell's exit codes for a command that it cannot run or find.
	exitCannotRun, exitNotFound = 126, 127
	headerVariablePrefix        = "RESTANTE_HEADER_"
)

func (r *receiver) checkExecFlags(command *cobra.Command) error {
	flags := command.Flags()
	for _, flag := range []string{"concurrency", "timeout"} {
		if flags.Changed(flag) && r.exec == "" {
			return misuse("--%s needs --exec", flag)
		}
	}
	if r.concurrency < 1 || r.concurrency > storage.MaxConcurrency {
		return misuse("--concurrency must be between 1 and %d", storage.MaxConcurrency)
	}
	if flags.Changed("timeout") && r.timeout <= 0 {
		return misuse("--timeout must be positive; leave it out for none")
	}
	return nil
}

// work runs the --exec command for each of a queue's messages.
func (r *receiver) work(ctx context.Context, store *storage.Store, queue string) error {
	options := storage.WorkOptions{
		Concurrency: r.concurrency, Timeout: cmp.Or(r.timeout, storage.Unlimited), Grace: commitGrace,
		// Nothing is prefetched, since kill -9 would cost each such message an attempt.
		Receive: []storage.ReceiveOption{storage.Max(1), storage.Lease(r.lease), storage.Limit(r.max)},
	}
	if !r.follow {
		options.Receive = append(options.Receive, storage.Wait(r.wait))
	}
	working, stop := context.WithCancel(ctx)
	defer stop()
	var failure atomic.Pointer[error]
	stdout := &lockedWriter{out: r.stdout}
	err := store.Work(working, queue, func(ctx context.Context, d *storage.Delivery) error {
		ctx, cancel := async.Until(ctx, working) // commands are stopped at once, and do not get the grace
		defer cancel()
		if err := r.execute(ctx, d, stdout); err != nil {
			failure.CompareAndSwap(nil, &err)
			stop()
		}
		return nil
	}, options)
	if first := failure.Load(); first != nil {
		return errors.Join(*first, err)
	}
	if r.follow { // whose normal end is an interrupt
		return err
	}
	return cmp.Or(err, ctx.Err())
}

// execute runs the --exec command on a delivery, and settles that. An error ends the work.
func (r *receiver) execute(ctx context.Context, d *storage.Delivery, sharedStdout io.Writer) error {
	ended, stderrTail, err := r.runHandler(ctx, d, sharedStdout)
	cause := context.Cause(ctx)
	timedOut, leaseLost := errors.Is(cause, context.DeadlineExceeded), errors.Is(cause, storage.ErrLeaseLost)
	release := func(err error) error { return errors.Join(err, r.tolerate(ctx, d.Release(ctx))) }
	var reason string
	switch {
	case err == nil && ended.Success():
		if r.follow { // Work acknowledges, and waits out an outage
			return nil
		}
		return r.tolerate(ctx, d.Ack(ctx))
	case timedOut:
		reason = fmt.Sprintf("the handler passed its timeout of %v", r.timeout)
	case leaseLost:
		reason = "the handler was stopped, since its lease was lost"
	case cause != nil:
		return release(nil)
	case readerIsGone(r.stdout):
		return release(errors.New("standard output is a closed pipe; the messages not handled stay in the queue"))
	case err != nil:
		return release(err)
	default:
		reason = "the handler ended with " + ended.String()
	}
	r.tell("Message %q failed on attempt %d: %s.", d.ID, d.Attempt, reason)
	if stderrTail != "" {
		reason += ": " + stderrTail
	}
	err = d.Nack(ctx, reason)
	if leaseLost && errors.Is(err, storage.ErrLeaseLost) { // as was just told
		return nil
	}
	if err := r.tolerate(ctx, err); err != nil {
		return err
	}
	// Going on would spend the attempts of the whole queue on a typing mistake.
	if cause == nil && (ended.ExitCode() == exitCannotRun || ended.ExitCode() == exitNotFound) {
		return errors.New("the shell cannot find or run a command of --exec")
	}
	return nil
}

// runHandler fails if the command could not be started, or its output not passed on.
// If ctx ends, it returns once the command and all that it started have been ended.
func (r *receiver) runHandler(ctx context.Context, d *storage.Delivery, sharedStdout io.Writer) (_ *os.ProcessState, stderrTail string, _ error) {
	body, err := bodyFile(d.Body)
	if err != nil {
		return nil, "", fmt.Errorf("preparing the handler's input: %w", err)
	}
	defer body.Close()
	handler := shellCommand(string(r.exec))
	handler.Env, handler.WaitDelay = r.handlerEnvironment(ctx, d), handlerGrace
	var said tail
	handler.Stdin, handler.Stdout, handler.Stderr = body, r.stdout, io.MultiWriter(&said, r.stderr)
	awaitOutput := func(context.Context) error { return nil }
	if r.concurrency > 1 {
		stderr := &wholeLines{out: r.stderr}
		defer func() { _ = stderr.flush() }() // nowhere left to report to
		handler.Stderr = io.MultiWriter(&said, stderr)
		if handler.Stdout, awaitOutput, err = pipeLines(sharedStdout); err != nil {
			return nil, "", fmt.Errorf("preparing the handler's output: %w", err)
		}
	}
	graceful, cancel := async.WithGrace(ctx, handlerGrace)
	defer cancel()
	if err = ctx.Err(); err == nil {
		err = handler.Start()
	}
	if err != nil {
		return nil, "", errors.Join(fmt.Errorf("starting the handler: %w", err), awaitOutput(graceful))
	}
	ended := make(chan struct{})
	spare := context.AfterFunc(ctx, func() {
		defer close(ended)
		endProcessGroup(graceful, handler.Process)
	})
	if err = handler.Wait(); handler.ProcessState != nil { // which says all that matters
		err = nil
	}
	err = errors.Join(err, awaitOutput(graceful))
	if !spare() {
		<-ended
	}
	return handler.ProcessState, said.String(), err
}

// bodyFile returns a file that holds the whole body, for the handler's standard input. If this
// process were killed while it filled a pipe, the handler would take a part for the whole.
func bodyFile(body []byte) (*os.File, error) {
	file, err := namelessFile()
	if err != nil {
		return nil, err
	}
	_, err = file.Write(body)
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// handlerEnvironment adds the message's fields and headers to this process's environment.
// It warns of each header that no variable can hold.
func (r *receiver) handlerEnvironment(ctx context.Context, d *storage.Delivery) []string {
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, headerVariablePrefix) })
	variables := slices.Concat(inherited, []string{
		"RESTANTE_MESSAGE_ID=" + d.ID,
		"RESTANTE_MESSAGE_QUEUE=" + d.Queue,
		"RESTANTE_MESSAGE_TOPIC=" + d.Topic,
		"RESTANTE_MESSAGE_KEY=" + d.Key,
		"RESTANTE_MESSAGE_ATTEMPT=" + strconv.Itoa(d.Attempt),
	})
	taken := map[string]bool{}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(d.Headers))) {
		variable, value := headerVariablePrefix+strings.Map(variableCharacter, strings.ToUpper(name)), d.Headers[name]
		if taken[variable] || strings.ContainsRune(value, 0) {
			r.log.WarnContext(ctx, "the handler does not get a header, since it holds a NUL or another has its variable",
				"id", d.ID, "header", name, "variable", variable)
			continue
		}
		variables, taken[variable] = append(variables, variable+"="+value), true
	}
	return variables
}

func variableCharacter(r rune) rune {
	if 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
		return r
	}
	return '_'
}

// tail keeps the end of what is written to it, where a program says why it failed.
type tail struct{ text []byte }

func (t *tail) Write(p []byte) (int, error) {
	const kept = 1 << 10
	t.text = append(t.text, p...)
	t.text = t.text[max(0, len(t.text)-kept):]
	return len(p), nil
}

func (t *tail) String() string { return strings.TrimSpace(string(t.text)) }
