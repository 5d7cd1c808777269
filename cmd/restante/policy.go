package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/restante-mq/restante/storage"
)

func (a *app) policyCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "policy QUEUE",
		Short: "Show or set how a queue treats failure",
		Long: `Show a queue's policy, whether it is paused, and its subscriptions. Each flag changes
one part of the policy, for every process, and leaves the rest as it is.`,
		Example: `  restante policy orders
  restante policy orders --max-attempts 3 --backoff 10s
  restante policy ledger --strict --hold-on-dead`,
	}
	var given storage.Policy
	flags := command.Flags()
	flags.Var((*attemptLimit)(&given.MaxAttempts), "max-attempts", "hand a message out `N` times before it is a dead letter, or \"unlimited\"")
	flags.DurationVar(&given.Backoff, "backoff", 0, "the wait after the first failure, which doubles with each attempt")
	flags.DurationVar(&given.MaxBackoff, "max-backoff", 0, "where the doubling ends")
	flags.BoolVar(&given.DeadLetterExpired, "dead-letter-expired", false, "keep expired messages as dead letters; undo with =false")
	flags.BoolVar(&given.Strict, "strict", false, "hand out one message at a time, across all consumers; undo with =false")
	flags.BoolVar(&given.HoldOnDead, "hold-on-dead", false, "keep a key, or a strict queue, waiting while it has a dead letter; undo with =false")
	show := a.onReadOnly(func(ctx context.Context, store *storage.Store, args []string) error {
		queue, err := store.Queue(ctx, args[0])
		if err == nil {
			err = a.checkQueue(ctx, store, args)
		}
		if err != nil {
			return err
		}
		return a.printPolicy(queue)
	})
	set := a.onStore(func(ctx context.Context, store *storage.Store, args []string) error {
		queue, err := store.Queue(ctx, args[0])
		if err != nil {
			return err
		}
		if _, err := amend(queue.Policy, given, flags); err != nil { // so that a refusal creates no queue
			return err
		}
		var refusal error
		queue.Policy, err = store.UpdatePolicy(ctx, args[0], func(policy *storage.Policy) {
			var amended storage.Policy
			amended, refusal = amend(policy.WithDefaults(), given, flags)
			if refusal == nil {
				*policy = amended
			}
		})
		if err := cmp.Or(err, refusal); err != nil {
			return err
		}
		return a.printPolicy(queue)
	})
	command.RunE = func(command *cobra.Command, args []string) error {
		if slices.ContainsFunc([]string{"max-attempts", "backoff", "max-backoff", "dead-letter-expired", "strict", "hold-on-dead"}, flags.Changed) {
			return set(command, args)
		}
		return show(command, args)
	}
	return command
}

// amend returns policy with the parts of given whose flags were used.
func amend(policy, given storage.Policy, flags *pflag.FlagSet) (storage.Policy, error) {
	if flags.Changed("max-attempts") {
		policy.MaxAttempts = given.MaxAttempts
	}
	if flags.Changed("dead-letter-expired") {
		policy.DeadLetterExpired = given.DeadLetterExpired
	}
	if flags.Changed("strict") {
		policy.Strict = given.Strict
	}
	if flags.Changed("hold-on-dead") {
		policy.HoldOnDead = given.HoldOnDead
	}
	if flags.Changed("backoff") {
		if given.Backoff <= 0 {
			return policy, misuse("--backoff must be positive")
		}
		policy.Backoff, policy.MaxBackoff = given.Backoff, max(policy.MaxBackoff, given.Backoff)
	}
	if flags.Changed("max-backoff") {
		if given.MaxBackoff < policy.Backoff {
			return policy, misuse("--max-backoff %v is shorter than the first back-off, %v", given.MaxBackoff, policy.Backoff)
		}
		policy.MaxBackoff = given.MaxBackoff
	}
	return policy, nil
}

func (a *app) printPolicy(queue storage.Queue) error {
	policy, table := queue.Policy, newTable(a.stdout)
	table.Row("max-attempts", (*attemptLimit)(&policy.MaxAttempts).String())
	table.Row("backoff", policy.Backoff.String())
	table.Row("max-backoff", policy.MaxBackoff.String())
	table.Row("dead-letter-expired", strconv.FormatBool(policy.DeadLetterExpired))
	table.Row("strict", strconv.FormatBool(policy.Strict))
	table.Row("hold-on-dead", strconv.FormatBool(policy.HoldOnDead))
	table.Row("paused", strconv.FormatBool(queue.Paused))
	for _, pattern := range queue.Patterns {
		if selector := queue.Selectors[pattern]; selector != "" {
			pattern += " where " + selector
		}
		table.Row("subscription", pattern)
	}
	return table.Flush()
}

// attemptLimit is a flag for a positive number or "unlimited".
type attemptLimit int

const unlimited = "unlimited"

func (l *attemptLimit) Set(text string) error {
	if text == unlimited {
		*l = storage.Unlimited
		return nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 {
		return errors.New(`give a number from 1, or "unlimited"`)
	}
	*l = attemptLimit(n)
	return nil
}

func (l *attemptLimit) String() string {
	if *l == storage.Unlimited {
		return unlimited
	}
	return strconv.Itoa(int(*l))
}

func (l *attemptLimit) Type() string { return "limit" }
