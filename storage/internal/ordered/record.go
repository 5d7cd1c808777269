package ordered

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/restante-mq/restante/storage/driver"
)

type recordRow struct {
	driver.RecordKey
	seq     int64
	topic   string
	expires time.Time
	version int64
	// size is that of its content. It is zero in a row of format 1.
	size int
}

func (r recordRow) expired(now time.Time) bool { return !r.expires.IsZero() && !r.expires.After(now) }

func recordName(key driver.RecordKey) string { return key.Collection + nameEnd + key.ID }

func parseRecordName(name string) driver.RecordKey {
	collection, id, _ := strings.Cut(name, nameEnd)
	return driver.RecordKey{Collection: collection, ID: id}
}

func (t *tx) recordKey(key driver.RecordKey) string { return t.prefix + recordTable + recordName(key) }

func decodeRecord(key driver.RecordKey, d decoder) recordRow {
	r := recordRow{RecordKey: key, seq: d.number(), topic: d.text(), expires: d.time()}
	if d.more() {
		r.version, r.size = d.number(), d.count()
	}
	r.version = cmp.Or(r.version, 1)
	return r
}

// record reads one that is known to exist.
func (t *tx) record(key driver.RecordKey) recordRow {
	return decodeRecord(key, t.mustGet(t.recordKey(key)))
}

func (t *tx) findRecord(key driver.RecordKey) (recordRow, bool) {
	d, found := t.get(t.recordKey(key))
	if !found {
		return recordRow{}, false
	}
	return decodeRecord(key, d), true
}

// vacateRecord removes the record under a key if it has expired, and reports whether the key is free.
func (t *tx) vacateRecord(key driver.RecordKey) bool {
	r, found := t.findRecord(key)
	if found && r.expired(t.now) {
		t.removeRecord(r)
	}
	return !found || r.expired(t.now)
}

// recordIndex is the prefix under which a collection, or one topic of it, is in order.
func (t *tx) recordIndex(collection string, topic *string) string {
	if topic == nil {
		return t.prefix + recordOrderTable + collection + nameEnd
	}
	return t.prefix + recordTopicTable + collection + nameEnd + *topic + nameEnd
}

func (t *tx) recordExpiryKey(r recordRow) string {
	if r.expires.IsZero() {
		return ""
	}
	return t.prefix + recordExpiryTable + number(micros(r.expires)) + recordName(r.RecordKey)
}

func (t *tx) linkRecord(r recordRow) {
	id := newEncoder().text(r.ID)
	t.set(t.recordKey(r.RecordKey), newEncoder().number(r.seq).text(r.topic).time(r.expires).number(r.version).count(r.size))
	t.set(t.recordIndex(r.Collection, nil)+number(r.seq), id)
	t.set(t.recordIndex(r.Collection, &r.topic)+number(r.seq), id)
	t.reindex("", t.recordExpiryKey(r))
}

// unlinkRecord removes a record and its index keys, but not its content.
func (t *tx) unlinkRecord(r recordRow) {
	t.delete(t.recordKey(r.RecordKey))
	t.delete(t.recordIndex(r.Collection, nil) + number(r.seq))
	t.delete(t.recordIndex(r.Collection, &r.topic) + number(r.seq))
	t.reindex(t.recordExpiryKey(r), "")
}

func (t *tx) removeRecord(r recordRow) {
	t.unlinkRecord(r)
	t.delete(contentKey(r.seq))
}

func (t *tx) writeRecord(write driver.RecordWrite) {
	old, found := t.findRecord(write.Key())
	if found {
		t.removeRecord(old)
	}
	if write.Remove {
		return
	}
	next := recordRow{RecordKey: write.Key(), seq: old.seq, topic: write.Topic, expires: t.after(write.TTL), version: write.Version, size: write.Size()}
	if !found || old.expired(t.now) {
		next.seq = t.nextNumber()
	}
	t.linkRecord(next)
	t.putContent(next.seq, write.Content)
}

// selectRecords returns the first records past a cursor, expired ones too.
func (t *tx) selectRecords(selection driver.Selection, after driver.Cursor, limit int) []recordRow {
	if selection.ID != "" {
		r, found := t.findRecord(driver.RecordKey{Collection: selection.Collection, ID: selection.ID})
		if !found || r.seq <= after.Key || selection.Topic != nil && *selection.Topic != r.topic {
			return nil
		}
		return []recordRow{r}
	}
	rest := under(t.recordIndex(selection.Collection, selection.Topic))
	rest.From += number(after.Key + 1)
	var records []recordRow
	t.scan(rest, func(_ string, id decoder) bool {
		records = append(records, t.record(driver.RecordKey{Collection: selection.Collection, ID: id.text()}))
		return len(records) < limit
	})
	return records
}

func (d *Driver) Records(ctx context.Context, query driver.RecordQuery) (driver.RecordPage, error) {
	return view(ctx, d.engine, d.partition, func(t *tx) driver.RecordPage {
		records := t.selectRecords(query.Selection, query.After, query.Count)
		page := driver.RecordPage{Now: t.now, More: len(records) == query.Count}
		size := 0
		for _, r := range records {
			if size >= query.Bytes {
				page.More = true
				break
			}
			page.Next.Key = r.seq
			if !r.expired(t.now) {
				content := t.content(r.seq)
				page.Records = append(page.Records, driver.Record{Content: content, Expires: r.expires, Version: r.version})
				size += content.Size()
			}
		}
		return page
	})
}

func (d *Driver) CountRecords(ctx context.Context, selection driver.Selection) (int, error) {
	return view(ctx, d.engine, d.partition, func(t *tx) (count int) {
		for after, more := (driver.Cursor{}), true; more; {
			records := t.selectRecords(selection, after, driver.ChunkCount)
			for _, r := range records {
				after.Key = r.seq
				if !r.expired(t.now) {
					count++
				}
			}
			more = len(records) == driver.ChunkCount
		}
		return count
	})
}
