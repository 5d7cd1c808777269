package ordered

import (
	"github.com/tidwall/btree"

	"github.com/restante-mq/restante/storage/driver"
)

const (
	// tableSize is the length of the prefix that names a partition's table.
	tableSize = len(partitionData) + numberSize + len(laneTable)
	// laneSegmentSize adds the lane, the queue and the place's first byte, which is the priority.
	laneSegmentSize = tableSize + 1 + numberSize + 1
)

// Extents lets scans skip tombstones: the deleted keys that a log-structured engine keeps
// until it compacts them.
//
// Tombstones pile up before the first live key of each segment, which is a table or one priority
// of a queue's lane. Extents notes where each segment's live keys begin and end, and scans only
// there, so each tombstone is stepped over about once. Generated IDs ascend, so most lie beyond
// their table's last key, and are known to be new without a read.
//
// The zero value is ready to use. It must see every update of the engine, and
// be replaced by the zero value when one that has written is rolled back.
type Extents struct {
	// tables has the segments that are not empty, for each table that has been read.
	tables map[string]*segments
}

type segments = btree.Map[string, *extent]

// extent bounds a segment's live keys. Its ends need not be keys themselves.
type extent struct {
	first, last string
	// unexpired is where a scan with [Range.Expired] begins.
	unexpired string
}

// Wrap returns a writer that uses the extents for its reads, and keeps them up to date.
func (e *Extents) Wrap(w Writer) Writer { return &skipper{Writer: w, Extents: e} }

type skipper struct {
	Writer
	*Extents
}

func tableOf(key string) string { return key[tableSize-len(laneTable) : tableSize] }

func inTable(key string) bool { return len(key) >= tableSize && key[:1] == partitionData }

func segmentOf(key string) string {
	switch {
	case tableOf(key) != laneTable:
		return key[:tableSize]
	case len(key) > tableSize && driver.Lane(key[tableSize]) == driver.Blocked: // whose places begin with a hash
		return key[:min(len(key), laneSegmentSize-1)]
	default:
		return key[:min(len(key), laneSegmentSize)]
	}
}

// Set widens the extent of the key's segment to hold it.
func (s *skipper) Set(key string, head, tail []byte) error {
	if table := s.tables[key[:min(len(key), tableSize)]]; table != nil {
		if x, found := table.Get(segmentOf(key)); found {
			x.first, x.last, x.unexpired = min(x.first, key), max(x.last, key), min(x.unexpired, key)
		} else {
			table.Set(segmentOf(key), &extent{first: key, last: key})
		}
	}
	return s.Writer.Set(key, head, tail)
}

func (s *skipper) Get(key string) ([]byte, bool, error) {
	if keyedByID(key) {
		table, err := s.table(key[:tableSize])
		if err != nil {
			return nil, false, err
		}
		if x, found := table.Get(segmentOf(key)); !found || key > x.last {
			return nil, false, nil
		}
	}
	return s.Writer.Get(key)
}

func keyedByID(key string) bool {
	return inTable(key) && (tableOf(key) == messageTable || tableOf(key) == rememberedTable)
}

func (s *skipper) Scan(keys Range, visit func(string, []byte) bool) error {
	if !inTable(keys.From) || keys.To > under(keys.From[:tableSize]).To {
		return s.Writer.Scan(keys, visit)
	}
	table, err := s.table(keys.From[:tableSize])
	for rest, more := keys, true; more && err == nil; {
		segment, x := firstSegment(table, rest)
		if x == nil {
			break
		}
		more, err = s.scanSegment(x, rest, visit)
		if x.first > x.last {
			table.Delete(segment)
		}
		if keys.Reverse {
			rest.To = segment
		} else {
			rest.From = under(segment).To
		}
	}
	return err
}

// firstSegment returns the segment that a scan of keys meets first, if any.
func firstSegment(table *segments, keys Range) (segment string, found *extent) {
	if keys.From >= keys.To {
		return "", nil
	}
	lowest := segmentOf(keys.From)
	meet := func(name string, x *extent) bool {
		if name >= lowest && name < keys.To {
			segment, found = name, x
		}
		return name == keys.To
	}
	if keys.Reverse {
		table.Descend(keys.To, meet)
	} else {
		table.Ascend(lowest, meet)
	}
	return segment, found
}

// scanSegment scans within an extent, and narrows it by the part that turns out to be empty.
func (s *skipper) scanSegment(x *extent, keys Range, visit func(string, []byte) bool) (more bool, err error) {
	end := x.last + nameEnd
	passing := keys.Expired != nil && !keys.Reverse && keys.From <= x.first
	if passing {
		keys.From = x.unexpired
	}
	keys.From, keys.To, more = max(keys.From, x.first), min(keys.To, end), true
	if keys.From >= keys.To {
		return true, nil
	}
	var met string
	err = s.Writer.Scan(keys, func(key string, value []byte) bool {
		if met == "" {
			met = key
		}
		if passing {
			x.unexpired, passing = key, keys.Expired(value)
		}
		more = visit(key, value)
		return more
	})
	switch {
	case err != nil:
	case met == "" && keys.From == x.first:
		x.first = keys.To
	case met != "" && keys.Reverse && keys.To == end:
		x.last = met
	case met != "" && !keys.Reverse && keys.From == x.first:
		x.first = met
	}
	return more, err
}

// table returns a table's segments. The first call finds them by hopping from each to the next.
func (s *skipper) table(prefix string) (*segments, error) {
	if table := s.tables[prefix]; table != nil {
		return table, nil
	}
	table := new(segments)
	for rest := under(prefix); rest.From < rest.To; {
		first, err := s.firstKey(rest)
		if err != nil {
			return nil, err
		}
		if first == "" {
			break
		}
		rest.From = under(segmentOf(first)).To
		last, err := s.firstKey(Range{From: first, To: rest.From, Reverse: true})
		if err != nil {
			return nil, err
		}
		table.Set(segmentOf(first), &extent{first: first, last: last})
	}
	if s.tables == nil {
		s.tables = map[string]*segments{}
	}
	s.tables[prefix] = table
	return table, nil
}

// firstKey returns "" if the range is empty.
func (s *skipper) firstKey(keys Range) (first string, err error) {
	err = s.Writer.Scan(keys, func(key string, _ []byte) bool { first = key; return false })
	return first, err
}
