package census

import (
	"github.com/restante-mq/restante/storage/driver"
)

// recordWindows is the size of a collection's sample.
const recordWindows = 128

// Collection counts some of a collection's records. Stored has the expired ones too.
type Collection struct {
	Name            string
	Records, Stored int
	Bytes           int64
}

// Record is what a sample needs of one.
type Record struct {
	Seq     int64
	Size    int
	Expired bool
}

// Records is an engine's view of a partition's records.
type Records struct {
	Limit
	// Count counts the records of the collections from a name on, in the order of their names, up to a limit for all.
	Count func(from string, limit int) ([]Collection, error)
	// LastSeq returns the highest sequence or more.
	LastSeq func() (int64, error)
	// ReadSeqs visits a collection's first records in each range of sequences, up to the limit for each.
	ReadSeqs func(collection string, seqs []Range, limit int, visit func(*Record)) error
}

// Collections is [driver.Driver.Collections].
func (r Records) Collections() (all []driver.CollectionStats, _ error) {
	for from, limit := "", int(r.Limit); ; limit = r.medium() {
		page, err := r.Count(from, limit+1)
		stored := 0
		for _, c := range page {
			stored += c.Stored
		}
		for i, c := range page {
			stats := driver.CollectionStats{Name: c.Name, Records: c.Records, Bytes: c.Bytes}
			if stored > limit && i == len(page)-1 { // which has been cut short
				if from = c.Name; c.Stored <= r.medium() {
					break
				}
				from += "\x01" // the first name after it, since none has a NUL
				err = r.estimate(&stats)
			}
			if stats.Records > 0 {
				all = append(all, stats)
			}
		}
		if err != nil || stored <= limit {
			return all, err
		}
	}
}

// estimate replaces the count of a collection's first records.
func (r Records) estimate(c *driver.CollectionStats) error {
	last, err := r.LastSeq()
	if err != nil {
		return err
	}
	var records int
	var bytes int64
	err = sampler[Record]{
		read: func(seqs []Range, limit int, visit func(*Record)) error {
			return r.ReadSeqs(c.Name, seqs, limit, visit)
		},
		key: func(record *Record) int64 { return record.Seq },
		visit: func(record *Record, weight int) {
			if !record.Expired {
				records, bytes = records+weight, bytes+int64(weight)*int64(record.Size)
			}
		},
	}.sample(recordWindows, Range{1, last + 1})
	c.Records, c.Bytes, c.Estimated = max(c.Records, records, 1), max(c.Bytes, bytes), true
	return err
}
