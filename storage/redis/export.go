package redis

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/restante-mq/restante/storage/driver"
)

// scanLimit is how many deliveries one scan of them all keeps.
const scanLimit = 500_000

func (d *redisDriver) Export() (messages, rememberedIDs, records driver.ChunkReader) {
	messages = (&messageReader{redisDriver: d, limit: scanLimit}).next
	return messages, d.indexReader(d.scripts.exportIDs, addRememberedID), d.indexReader(d.scripts.exportRecords, addRecord)
}

// messageReader sorts the deliveries itself, since an index by sequence would slow every
// send and acknowledgement. It scans them all, a step at a time, and keeps the keys of
// the oldest. Once it has returned those messages it scans again.
type messageReader struct {
	*redisDriver
	limit int
	// ahead has the deliveries to return next, in order.
	ahead []deliveryRef
	// from is the lowest sequence that the next scan keeps, or math.MaxInt64 if no scan is needed.
	from int64
}

type deliveryRef struct{ seq, key int64 }

func (r *messageReader) next(ctx context.Context) (driver.Chunk, error) {
	if len(r.ahead) == 0 && r.from != math.MaxInt64 {
		if err := r.scan(ctx); err != nil {
			return driver.Chunk{}, err
		}
	}
	var chunk driver.Chunk
	refs, done := wholeMessages(r.ahead, driver.ChunkCount), 0
	for more := true; more; {
		part := refs[done:min(done+stepSize, len(refs))]
		read, err := r.readInto(ctx, &chunk, part)
		if err != nil {
			return driver.Chunk{}, err
		}
		done += read
		more = read == len(part) && done < len(refs)
	}
	chunk.More = len(r.ahead) > done || r.from != math.MaxInt64
	if !chunk.More {
		orphans, err := r.countOrphans(ctx)
		if err != nil {
			return driver.Chunk{}, err
		}
		chunk.Damaged += orphans
	}
	r.ahead = r.ahead[done:]
	return chunk, nil
}

// readInto adds deliveries to a chunk, up to a chunk's bytes, and returns how many of refs it got through.
func (r *messageReader) readInto(ctx context.Context, chunk *driver.Chunk, refs []deliveryRef) (int, error) {
	var last string
	if len(chunk.Messages) > 0 {
		last = chunk.Messages[len(chunk.Messages)-1].ID
	}
	args := arguments{driver.ChunkBytes, last, len(refs)}
	for _, ref := range refs {
		args.add(packNumbers(ref.key))
	}
	answer := r.run(ctx, r.scripts.exportMessages, 0, args...)
	chunk.Now = answer.time()
	read := answer.count()
	chunk.Damaged += answer.count()
	for fields := range answer.list().lists() {
		delivery, id := fields.list().exported()
		if fields.more() || len(chunk.Messages) == 0 {
			content := fields.row()
			chunk.Messages = append(chunk.Messages, driver.ExportedMessage{Digest: content.digest(), Content: content.content(id)})
		}
		message := &chunk.Messages[len(chunk.Messages)-1]
		message.Deliveries = append(message.Deliveries, delivery)
	}
	return read, answer.err()
}

// countOrphans counts the deliveries that are in the lane index but have lost their rows, and so are met by no scan.
func (d *redisDriver) countOrphans(ctx context.Context) (total int, _ error) {
	for after := ""; ; {
		answer := d.run(ctx, d.scripts.countOrphans, 0, after, driver.ChunkCount)
		after = answer.text()
		total += answer.count()
		if after == "" || answer.err() != nil {
			return total, answer.err()
		}
	}
}

// wholeMessages returns the first count deliveries, and the rest of the last one's message.
func wholeMessages(sorted []deliveryRef, count int) []deliveryRef {
	for count < len(sorted) && sorted[count].seq == sorted[count-1].seq {
		count++
	}
	return sorted[:min(count, len(sorted))]
}

func (r *messageReader) scan(ctx context.Context) error {
	var refs []deliveryRef
	until := int64(math.MaxInt64)
	keepOldest := func() {
		slices.SortFunc(refs, func(a, b deliveryRef) int { return cmp.Or(cmp.Compare(a.seq, b.seq), cmp.Compare(a.key, b.key)) })
		all := slices.Compact(refs) // a scan may repeat itself
		refs = wholeMessages(all, r.limit)
		if len(refs) < len(all) {
			until = all[len(refs)].seq
		}
	}
	for cursor, replicationID := "", ""; cursor != "0"; {
		answer := r.run(ctx, r.scripts.scanDeliveries, 0, cmp.Or(cursor, "0"), driver.ChunkCount)
		// Another server, or the same one after a restart, scans in another order.
		current := answer.text()
		if cursor != "" && current != replicationID && answer.err() == nil {
			return r.scan(ctx)
		}
		replicationID, cursor = current, answer.text()
		for found := answer.row(); found.rest != "" && answer.err() == nil; {
			if ref := (deliveryRef{seq: found.number(8), key: found.number(8)}); r.from <= ref.seq && ref.seq < until {
				refs = append(refs, ref)
			}
		}
		if answer.err() != nil {
			return answer.err()
		}
		if len(refs) >= 2*r.limit {
			keepOldest()
		}
	}
	keepOldest()
	r.ahead, r.from = refs, until
	return nil
}

func addRememberedID(chunk *driver.Chunk, fields *reply) {
	id, remembered := fields.text(), fields.row()
	chunk.RememberedIDs = append(chunk.RememberedIDs, driver.RememberedID{ID: id, Digest: remembered.digest(), Until: timeOf(remembered.number(8))})
}

func addRecord(chunk *driver.Chunk, fields *reply) {
	collection, id, topic := fields.text(), fields.text(), fields.text()
	chunk.Records = append(chunk.Records, driver.ExportedRecord{Record: fields.record(id), Collection: collection, Topic: topic})
}

// indexReader pages through an index. The script returns each member, followed by what add reads unless it is stale.
func (d *redisDriver) indexReader(list script, add func(*driver.Chunk, *reply)) driver.ChunkReader {
	var after string
	return func(ctx context.Context) (driver.Chunk, error) {
		answer := d.run(ctx, list, 0, after, driver.ChunkCount, driver.ChunkBytes)
		chunk, last := driver.Chunk{More: answer.more()}, after
		for fields := range answer.lists() {
			last = fields.text()
			if fields.more() {
				add(&chunk, fields)
			}
		}
		if answer.err() == nil {
			after = last
		}
		return chunk, answer.err()
	}
}
