package driver

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Facts is what a driver has read, inside its transaction, about the things that
// some batches name. What is absent from the engine is absent from the maps.
type Facts struct {
	// Version is that of the subscriptions. It is needed if a batch has one.
	Version int64
	// Now is needed if a batch has changes.
	Now time.Time
	// Tokens has the token of each delivery to be settled.
	Tokens map[int64]int64
	// Digests has the digest of each stored or remembered ID, among the inserts.
	// An engine that refuses a repeated ID by itself may leave out those that are generated.
	Digests map[string]Digest
	// Locations has the deliveries of each stored ID that is in Digests, and for each
	// change the one that it names. Only the latter must be locked.
	Locations map[string][]Location
	// Records has the version of each unexpired record to be written.
	Records map[RecordKey]int64
}

// Location is a delivery and its queue.
type Location struct {
	Queue string
	Delivery
}

// NewFacts returns facts with empty maps.
func NewFacts() Facts {
	return Facts{
		Tokens: map[int64]int64{}, Digests: map[string]Digest{}, Locations: map[string][]Location{}, Records: map[RecordKey]int64{},
	}
}

// Judge decides each batch as though those accepted before it had been written,
// and changes facts to match. The driver then writes the batches that have no
// error, leaving out the inserts that are duplicates or have no queues.
func Judge(batches []Batch, facts Facts) []BatchResult {
	results := make([]BatchResult, len(batches))
	j := judge{facts: facts, staged: NewFacts()}
	for i := range batches {
		result, err := j.decide(&batches[i])
		if err != nil {
			result = BatchResult{Err: err}
		} else {
			j.accept(&batches[i], result)
		}
		results[i] = result
		clear(j.staged.Tokens)
		clear(j.staged.Digests)
		clear(j.staged.Records)
	}
	return results
}

type judge struct {
	// staged has the leases that the present batch ends, the IDs that it adds and its records.
	facts, staged Facts
	// accepted has the earlier batches that settle, and cancelled the deliveries that earlier batches remove.
	accepted  []*Batch
	cancelled []int64
}

func (j *judge) decide(batch *Batch) (result BatchResult, err error) {
	if batch.Version != 0 && batch.Version != j.facts.Version {
		return result, ErrStale
	}
	for _, s := range batch.Settlements {
		_, ended := j.staged.Tokens[s.Key]
		if ended || j.facts.Tokens[s.Key] != s.Token {
			return result, ErrLeaseLost
		}
		if s.Action.Ends() {
			j.staged.Tokens[s.Key] = s.Token
		}
	}
	for _, change := range batch.Changes {
		d, err := j.find(change, batch, result.Changed)
		if err != nil {
			return result, err
		}
		result.Changed = append(result.Changed, d)
	}
	result.Duplicate = make([]bool, len(batch.Inserts))
	for i := range batch.Inserts {
		if err := j.insert(batch, i, &result); err != nil {
			return result, err
		}
	}
	result.Existed = make([]bool, len(batch.Records))
	for i, write := range batch.Records {
		version, staged := j.staged.Records[write.Key()]
		if !staged {
			version = j.facts.Records[write.Key()]
		}
		if write.Conditional && write.Expected != version {
			return result, fmt.Errorf("%w: %q in %q", ErrChanged, write.ID, write.Collection)
		}
		result.Existed[i] = version != 0
		j.staged.Records[write.Key()] = write.versionAfter()
	}
	return result, nil
}

func (j *judge) accept(batch *Batch, result BatchResult) {
	for key := range j.staged.Tokens {
		delete(j.facts.Tokens, key)
	}
	maps.Copy(j.facts.Digests, j.staged.Digests)
	maps.Copy(j.facts.Records, j.staged.Records)
	for i, d := range result.Changed {
		delete(j.facts.Tokens, d.Key)
		if batch.Changes[i].Cancel {
			j.cancelled = append(j.cancelled, d.Key)
		}
	}
	if len(batch.Settlements) > 0 && len(j.facts.Locations) > 0 {
		j.accepted = append(j.accepted, batch)
	}
}

// find returns the delivery that a change names, if it may be changed. earlier has those of the same batch.
func (j *judge) find(change Change, batch *Batch, earlier []Delivery) (Delivery, error) {
	locations := j.facts.Locations[change.ID]
	var d Delivery
	at := slices.IndexFunc(locations, func(l Location) bool { return l.Queue == change.Queue })
	if at >= 0 {
		d = locations[at].Delivery
	}
	settles := func(b *Batch) bool {
		return slices.ContainsFunc(b.Settlements, func(s Settlement) bool { return s.Key == d.Key })
	}
	name := fmt.Sprintf("message %q of the queue %q", change.ID, change.Queue)
	switch {
	case at < 0 || d.Lane == Expired || d.Expired(j.facts.Now) || slices.Contains(j.cancelled, d.Key):
		return d, fmt.Errorf("%s is %w", name, ErrNotFound)
	case change.Dead && d.Lane != Dead:
		return d, fmt.Errorf("%s is %w among its dead letters", name, ErrNotFound)
	case d.Lane == Dead && !change.Dead:
		return d, fmt.Errorf("%s is %w", name, ErrDead)
	// A late holder that settles in this commit was still at work.
	case d.Leased(j.facts.Now) || d.Token != 0 && (settles(batch) || slices.ContainsFunc(j.accepted, settles)):
		return d, fmt.Errorf("%s is %w", name, ErrLeased)
	case slices.ContainsFunc(earlier, func(e Delivery) bool { return e.Key == d.Key }):
		return d, fmt.Errorf("%w: the batch changes %s twice", ErrInvalid, name)
	case !change.Cancel && d.Expired(change.Due(j.facts.Now)):
		return d, fmt.Errorf("%w: %s expires at %s, before it would be due", ErrInvalid, name, d.Expires.UTC().Format(time.RFC3339))
	}
	return d, nil
}

func (j *judge) insert(batch *Batch, i int, result *BatchResult) error {
	insert := &batch.Inserts[i]
	digest, known := j.facts.Digests[insert.ID]
	if !known {
		digest, known = j.staged.Digests[insert.ID]
	}
	switch {
	case known && digest != insert.Digest:
		return conflict(insert.ID, j.facts.Locations[insert.ID])
	case known:
		result.Duplicate[i] = true
		if slices.ContainsFunc(j.facts.Locations[insert.ID], func(l Location) bool { return l.Lane == Dead }) {
			result.DeadDuplicates = append(result.DeadDuplicates, i)
		}
	case len(insert.Queues) > 0:
		j.staged.Digests[insert.ID] = insert.Digest
	case insert.Mandatory:
		return ErrNoSubscribers
	}
	return nil
}

// conflict says where an ID is held.
func conflict(id string, locations []Location) error {
	const listed = 5
	if len(locations) == 0 {
		return fmt.Errorf("%w: %q is in no queue, but is remembered or has just been sent", ErrConflict, id)
	}
	slices.SortFunc(locations, func(a, b Location) int { return strings.Compare(a.Queue, b.Queue) })
	var places []string
	for _, l := range locations[:min(len(locations), listed)] {
		place := fmt.Sprintf("in the queue %q", l.Queue)
		if l.Lane == Dead {
			place = fmt.Sprintf("a dead letter of the queue %q", l.Queue)
		}
		places = append(places, place)
	}
	if len(locations) > listed {
		places = append(places, fmt.Sprintf("and in %d more", len(locations)-listed))
	}
	return fmt.Errorf("%w: %q is %s", ErrConflict, id, strings.Join(places, ", "))
}
