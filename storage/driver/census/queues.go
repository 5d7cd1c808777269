package census

import (
	"cmp"
	"slices"
	"time"

	"github.com/restante-mq/restante/storage/driver"
)

// firstLook is how many deliveries are read of every section.
const firstLook = 4

// Row is a delivery with its position in the index of lanes.
type Row struct {
	driver.Delivery
	Queue, Place int64
}

// Head is the first place of a lane.
type Head struct {
	Queue int64
	Lane  driver.Lane
	Place int64
}

// Deliveries is an engine's view of a partition that has more of them than the limit.
type Deliveries struct {
	Limit
	Now time.Time
	// Heads has each lane that is not empty, at one moment.
	Heads []Head
	// AnyExpired is false if none has expired, leased ones aside.
	AnyExpired bool
	// LastKey is the highest key or more. MiddleKey is that of a delivery that has many before it in the index of lanes.
	MiddleKey, LastKey int64
	// Windows is the size of the sample. Reading them should cost about half as much as counting [driver.MaxExact] deliveries.
	Windows int
	// ReadKeys visits the first deliveries of each range of keys, up to the limit for each. Other partitions' may be among them.
	ReadKeys func(keys []Range, limit int, visit func(*Row)) error
	// ReadSections visits the first deliveries of each section, up to the limit for each.
	ReadSections func(sections []Section, limit int, visit func(*Row)) error
}

type lane struct {
	queue int64
	lane  driver.Lane
}

// sections finds the section of a row.
type sections map[lane][]*section

func indexOf(list []*section) sections {
	index := make(sections, len(list))
	for _, s := range list {
		index[lane{s.Queue, s.Lane}] = append(index[lane{s.Queue, s.Lane}], s)
	}
	return index
}

func (index sections) of(row *Row) *section {
	for _, s := range index[lane{row.Queue, row.Lane}] {
		if s.Places.From <= row.Place && row.Place < s.Places.To {
			return s
		}
	}
	return nil
}

// Tallies counts each queue that has deliveries. It returns nil if so many are in small lanes that counting all costs no more.
func (d *Deliveries) Tallies() (map[int64]*Tally, error) {
	all, err := d.lookAndSample()
	if err != nil {
		return nil, err
	}
	large := unfinished(all)
	slices.SortStableFunc(large, func(a, b *section) int { return cmp.Compare(a.sampled.total(), b.sampled.total()) })
	if 3*sampledIn(upTo(d.small(), large)) > sampledIn(large) {
		return nil, nil //nolint:nilnil // as documented
	}
	if err := d.countSmall(large); err != nil {
		return nil, err
	}
	if err := d.countMedium(unfinished(large)); err != nil {
		return nil, err
	}
	return d.sum(all), nil
}

func unfinished(list []*section) []*section {
	return slices.DeleteFunc(slices.Clone(list), func(s *section) bool { return s.whole })
}

// upTo returns those that seem to have at most so many deliveries.
func upTo(size int, list []*section) []*section {
	return slices.DeleteFunc(slices.Clone(list), func(s *section) bool { return s.sampled.total() > size })
}

func sampledIn(list []*section) (total int) {
	for _, s := range list {
		total += s.sampled.total()
	}
	return total
}

// lookAndSample cuts the lanes into sections, and finds out which are large.
func (d *Deliveries) lookAndSample() ([]*section, error) {
	var fronts, others []*section
	for _, head := range d.Heads {
		for _, s := range sectionsOf(head, d.Now) {
			// The head of a ready lane tells its oldest, so the sample may spare a look at it.
			if s.first && s.Lane == driver.Ready && !d.AnyExpired {
				fronts, s.read.Oldest = append(fronts, s), head.Place%bandWidth
			} else {
				others = append(others, s)
			}
		}
	}
	others, err := d.look(others)
	if err != nil {
		return nil, err
	}
	all := slices.Concat(fronts, others)
	if err := d.sample(unfinished(all)); err != nil {
		return nil, err
	}
	return all, d.read(slices.DeleteFunc(fronts, func(s *section) bool { return s.met > firstLook }), firstLook)
}

// look reads the first deliveries of each section. One that has more, and several priorities, gives way to its bands.
func (d *Deliveries) look(all []*section) ([]*section, error) {
	var bands []*section
	if err := d.read(all, firstLook); err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(s *section) bool {
		before := len(bands)
		if !s.whole {
			bands = append(bands, s.bands()...)
		}
		return len(bands) > before
	})
	return append(all, bands...), d.read(bands, firstLook)
}

// read counts each of the sections that has no more deliveries than the limit, and the first of the others.
func (d *Deliveries) read(list []*section, limit int) error {
	if len(list) == 0 {
		return nil
	}
	asked, index := make([]Section, len(list)), indexOf(list)
	for i, s := range list {
		asked[i], s.read = s.Section, Tally{}
	}
	err := d.ReadSections(asked, limit+1, func(row *Row) {
		if s := index.of(row); s != nil {
			s.read.Add(&row.Delivery, d.Now, 1)
		}
	})
	for _, s := range list {
		s.whole = s.read.total() <= limit
	}
	return err
}

func (d *Deliveries) sample(list []*section) error {
	if len(list) == 0 {
		return nil
	}
	// Scouting looks at the start of each range, and so at the two places where a backlog is likeliest.
	index, newest := indexOf(list), max(d.MiddleKey, d.LastKey-int64(d.medium()))
	return sampler[Row]{read: d.ReadKeys, key: func(row *Row) int64 { return row.Key }, visit: func(row *Row, weight int) {
		if s := index.of(row); s != nil {
			s.sampled.Add(&row.Delivery, d.Now, weight)
			s.met++
		}
	}}.sample(d.Windows, Range{1, d.MiddleKey}, Range{d.MiddleKey, newest}, Range{newest, d.LastKey + 1})
}

// countSmall tries the sections that the sample may have overrated, from the smallest, until more is wasted than gained.
func (d *Deliveries) countSmall(ascending []*section) error {
	const firstBatch, largestBatch = 4, 256
	rest := upTo(4*d.small()+2*sampledIn(ascending)/d.Windows, ascending)
	for batch, credit := firstBatch, firstBatch; len(rest) > 0 && credit > 0; batch = min(credit, largestBatch) {
		tried := rest[:min(batch, len(rest))]
		if err := d.read(tried, d.small()); err != nil {
			return err
		}
		rest, credit = rest[len(tried):], credit+len(tried)-2*len(unfinished(tried))
	}
	return nil
}

// countMedium falls back on the dead letters if there are too many others.
func (d *Deliveries) countMedium(list []*section) error {
	list = upTo(2*d.medium(), list)
	tooMany := func() bool { return sampledIn(list)+d.small()*len(list) > 4*d.medium() }
	if tooMany() {
		list = slices.DeleteFunc(list, func(s *section) bool { return s.Lane != driver.Dead })
	}
	if tooMany() {
		return nil
	}
	return d.read(list, d.medium())
}

func (d *Deliveries) sum(all []*section) map[int64]*Tally {
	// A large section that the sample has missed is not empty. So each gets one window's worth more, and the sum stays.
	large := unfinished(all)
	sampled := float64(sampledIn(large))
	window := max(1, sampled/float64(d.Windows))
	scale := sampled / (sampled + window*float64(len(large)))

	tallies := map[int64]*Tally{}
	for _, s := range all {
		part := s.read
		if !s.whole {
			part = s.estimate((float64(s.sampled.total())+window)*scale, d.AnyExpired)
		}
		if tallies[s.Queue] == nil {
			tallies[s.Queue] = &Tally{}
		}
		driver.AddCounts(&tallies[s.Queue].QueueStats, &part.QueueStats)
		tallies[s.Queue].noteOldest(part.Oldest)
	}
	for _, s := range all {
		// A head that has gone since may be in a lane that had none.
		if t := tallies[s.Queue]; s.first && s.read.total() == 0 && t.Ready+t.Leased+t.Delayed == 0 {
			t.Estimated.Ready = true
		}
	}
	for _, t := range tallies {
		e := t.Estimated
		t.Ready, t.Leased, t.Delayed, t.Unswept = some(t.Ready, e.Ready), some(t.Leased, e.Leased), some(t.Delayed, e.Delayed), some(t.Unswept, e.Unswept)
	}
	return tallies
}

// some keeps zero for what is known to be empty.
func some(count int, estimated bool) int {
	if estimated {
		return max(1, count)
	}
	return count
}
