package redis

import (
	"context"
	"fmt"
	"slices"

	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/internal/full"
)

// maxTries is how often a write is tried while its facts keep changing. After that the store retries, with back-off.
const maxTries = 5

// partCount is the most deliveries and records that one script writes, unless they are one batch.
const partCount = 4 * stepSize

// Apply writes a large commit in parts, of which the last has the claims. If a part fails after another
// was written, its error goes to all the batches and claims that are left.
func (d *redisDriver) Apply(ctx context.Context, commit driver.Commit) (driver.CommitResult, error) {
	var written []driver.BatchResult
	for rest := commit.Batches; ; rest = commit.Batches[len(written):] {
		part := driver.Commit{Fence: commit.Fence, Batches: firstPart(rest)}
		isLast := len(part.Batches) == len(rest)
		if isLast {
			part.Claims = commit.Claims
		}
		result, err := d.applyPart(ctx, part)
		switch {
		case len(written) == 0 && (isLast || err != nil):
			return result, err
		case err != nil:
			return driver.CommitResult{
				Batches: append(written, slices.Repeat([]driver.BatchResult{{Err: err}}, len(rest))...),
				Claims:  slices.Repeat([]driver.ClaimResult{{Err: err}}, len(commit.Claims)),
			}, nil
		}
		written = append(written, result.Batches...)
		if isLast {
			return driver.CommitResult{Batches: written, Claims: result.Claims}, nil
		}
	}
}

// firstPart returns as many batches as one script takes, and at least one.
func firstPart(batches []driver.Batch) []driver.Batch {
	count, size := 0, 0
	for i := range batches {
		batch := &batches[i]
		count, size = count+len(batch.Settlements)+len(batch.Changes)+len(batch.Records), size+batch.Size()
		for j := range batch.Inserts {
			count += len(batch.Inserts[j].Queues)
		}
		if i > 0 && (count > partCount || size > driver.ChunkBytes) {
			return batches[:i]
		}
	}
	return batches
}

func (d *redisDriver) applyPart(ctx context.Context, commit driver.Commit) (driver.CommitResult, error) {
	result, err := d.apply(ctx, commit)
	if codeOf(err) == "OOM" {
		return full.Apply(ctx, commit, err, d.apply)
	}
	return result, err
}

// apply judges the batches on the facts that usually hold. The script checks
// those, and gives the true ones if another try is needed.
func (d *redisDriver) apply(ctx context.Context, commit driver.Commit) (driver.CommitResult, error) {
	if len(commit.Batches) == 0 {
		views := d.view(ctx, commit.Fence, commit.Claims)
		if err := views.err(); err != nil {
			return driver.CommitResult{}, err
		}
		return driver.CommitResult{Claims: d.claim(ctx, commit, views)}, nil
	}
	assumed := assume(commit.Batches)
	for range maxTries {
		results := driver.Judge(commit.Batches, assumed.copy())
		args := assumed.arguments()
		assumed.addWrites(&args, commit.Batches, results)
		args.addClaims(commit.Claims)
		answer := d.run(ctx, d.scripts.apply, commit.Fence, args...)
		if answer.flag() {
			return driver.CommitResult{Batches: results, Claims: d.claim(ctx, commit, answer)}, nil
		}
		assumed.correct(answer)
		if err := answer.err(); err != nil {
			return driver.CommitResult{}, err
		}
	}
	return driver.CommitResult{}, fmt.Errorf("%w: other writes keep changing the same messages or records", driver.ErrBusy)
}

// section is a list among a script's arguments. It is sent as its length and then its elements.
type section struct {
	count int
	args  arguments
}

func (s *section) add(values ...any) { s.count, s.args = s.count+1, append(s.args, values...) }

func (a *arguments) addSection(s section) { *a = append(append(*a, s.count), s.args...) }

// addWrites adds how many keys and sequences the accepted batches may need, and then their writes.
func (a *assumptions) addWrites(args *arguments, batches []driver.Batch, results []driver.BatchResult) {
	var actions, inserts, records section
	numbers := 0
	for i := range batches {
		if results[i].Err != nil {
			continue
		}
		for _, settlement := range batches[i].Settlements {
			action, value := actionOf(settlement)
			actions.add(a.positions[settlement.Key], action, value)
		}
		for j, change := range batches[i].Changes {
			action, value := actionOfChange(change, results[i].Changed[j])
			actions.add(a.positionOf(change), action, value)
		}
		for j := range batches[i].Inserts {
			if insert := &batches[i].Inserts[j]; !results[i].Duplicate[j] && len(insert.Queues) > 0 {
				addInsert(&inserts, insert)
				numbers += 1 + len(insert.Queues)
			}
		}
		for _, write := range batches[i].Records {
			addRecordWrite(&records, write)
			if !write.Remove {
				numbers++
			}
		}
	}
	args.add(numbers)
	args.addSection(actions)
	args.addSection(inserts)
	args.addSection(records)
}

func addRecordWrite(records *section, write driver.RecordWrite) {
	records.add(recordName(write.Key()), write.Remove, write.Topic, write.TTL.Microseconds(), packVersion(write.Version), packContent(nil, write.Content))
}

func addInsert(inserts *section, insert *driver.Insert) {
	numbers := packNumbers(int64(insert.Size()), int64(insert.Priority), insert.Delay.Microseconds(), atOf(insert.Schedule),
		insert.TTL.Microseconds(), insert.Remember.Microseconds(), int64(len(insert.Queues)), storedOrderKey(insert.OrderKey))
	inserts.add(insert.ID, packContent(insert.Digest[:], insert.Content), numbers)
	for _, queue := range insert.Queues {
		inserts.args.add(queue)
	}
}

func actionOf(settlement driver.Settlement) (action string, value any) {
	switch settlement.Action {
	case driver.Ack:
		return "remove", ""
	case driver.Release:
		return "release", ""
	case driver.Return:
		return "return", packNumbers(settlement.ReturnedToken())
	case driver.Retry:
		return "retry", append(packNumbers(settlement.After.Microseconds()), settlement.Reason...)
	case driver.Snooze:
		return "snooze", settlement.After.Microseconds()
	case driver.DeadLetter:
		return "deadLetter", settlement.Reason
	case driver.Extend:
		return "extend", settlement.After.Microseconds()
	default:
		return "setNote", string(settlement.Note)
	}
}

func actionOfChange(change driver.Change, delivery driver.Delivery) (action string, value any) {
	if change.Cancel {
		return "remove", ""
	}
	return "reschedule", packNumbers(change.Delay.Microseconds(), atOf(change.Schedule), int64(delivery.CountedAttempts()))
}

// atOf is zero only for a schedule without a time, and is never negative.
func atOf(schedule driver.Schedule) int64 {
	if schedule.At.IsZero() {
		return 0
	}
	return max(schedule.At.UnixMicro(), 1)
}
