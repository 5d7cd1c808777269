package database

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/restante-mq/restante/internal/topic"
	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/storage/driver"
)

const (
	// lostAndFound is the queue for messages that had no delivery. With a key after it,
	// it names the stand-in for a missing queue or partition whose own name is unknown.
	lostAndFound = "lost-and-found"
	// guessBytes bounds the hashing for one message, and fanOutsKept the sets of queues that are tried.
	guessBytes  = 256 << 20
	fanOutsKept = 1000
)

func lostName(key int64) string { return lostAndFound + "." + strconv.FormatInt(key, 10) }

func isLost(name string) bool { return name == lostAndFound || isStandIn(name) }

func isStandIn(name string) bool { return strings.HasPrefix(name, lostAndFound+".") }

func sizeOf(m *mappings.MessageRow) int { return len(m.Envelope) + len(m.Body) }

// queueList is the queues of all partitions.
type queueList struct {
	byKey         map[int64]queueAddress
	subscriptions map[int64][]mappings.Subscription
	// names is sorted, and has no repeats.
	names []string
}

// readQueueList reads the queues last, so that it has those of all rows that were read before.
func readQueueList(ctx context.Context, run runner) (*queueList, error) {
	var subscriptions mappings.ListAllSubscriptions
	var queues mappings.ListAllQueues
	err := run(ctx, &subscriptions, &queues)
	list := &queueList{byKey: make(map[int64]queueAddress, len(queues.Rows)), subscriptions: subscriptionsByQueue(subscriptions.Rows)}
	for _, row := range queues.Rows {
		list.byKey[row.ID] = queueAddress{row.Partition, string(row.Name)}
		list.names = append(list.names, string(row.Name))
	}
	slices.Sort(list.names)
	list.names = slices.Compact(list.names)
	return list, err
}

// nameOf returns the name of a delivery's queue, or "" if its partition has no queue with that key.
func (l *queueList) nameOf(row mappings.DeliveryRow) string {
	if queue := l.byKey[row.Queue]; queue.partition == row.Partition {
		return queue.name
	}
	return ""
}

func (l *queueList) subscribers(partition int64, published string) (names []string) {
	for key, subscriptions := range l.subscriptions {
		matches := func(s mappings.Subscription) bool { return topic.Matches(string(s.Pattern), published) }
		if queue := l.byKey[key]; queue.partition == partition && slices.ContainsFunc(subscriptions, matches) {
			names = append(names, queue.name)
		}
	}
	return names
}

// resolver works out where messages were sent. A message's digest covers the names of its queues, so
// it can prove a guess, though it cannot give the names. No delivery leaves an existing queue without that proof.
type resolver struct {
	request driver.RepairRequest
	// origins holds what is known of each key that names no queue, or only a stand-in.
	origins map[int64]*origin
	// fanOuts are the sets of queues that have been seen to share a message.
	fanOuts map[string][]string
	// lastProved is the last name that was proved, which is the likeliest for the next message.
	lastProved string
}

// origin is the partition of the deliveries under a key, and the queues to which any of them are proved to belong.
type origin struct {
	partition int64
	names     []string
}

func newResolver(request driver.RepairRequest) *resolver {
	return &resolver{request: request, origins: map[int64]*origin{}, fanOuts: map[string][]string{}}
}

func (r *resolver) noteFanOut(deliveries []mappings.DeliveryRow, queues *queueList) {
	if len(deliveries) > 1 && len(r.fanOuts) < fanOutsKept {
		names := slices.Sorted(slices.Values(each(deliveries, queues.nameOf)))
		r.fanOuts[strings.Join(names, "\x00")] = names
	}
}

// diagnose returns the fixes that the sequences need, and their count for [driver.Damage.Doubtful].
func (r *resolver) diagnose(
	seqs []int64, messages []mappings.MessageRow, deliveries map[int64][]mappings.DeliveryRow, queues *queueList,
) (fixes []fix, doubtful int) {
	bySeq := index(messages, func(m *mappings.MessageRow) int64 { return m.Seq })
	for _, seq := range seqs {
		d := diagnosis{resolver: r, queues: queues, fix: fix{seq: seq, message: bySeq[seq], found: deliveries[seq]}}
		d.solve(deliveries[seq])
		if d.needed() {
			fixes = append(fixes, d.fix)
		}
		doubtful += flag(d.doubtful)
	}
	return fixes, doubtful
}

// subscriptionsTarget returns the queue to which the subscriptions under a key belong, and whether they must move there.
func (r *resolver) subscriptionsTarget(key int64, queues *queueList, partition int64) (_ queueAddress, lost bool) {
	name := r.provedName(key)
	if queue, exists := queues.byKey[key]; exists {
		return queueAddress{queue.partition, name}, isStandIn(queue.name) && name != ""
	}
	if o := r.origins[key]; o != nil {
		partition = o.partition
	}
	return queueAddress{partition, cmp.Or(name, lostName(key))}, true
}

// provedName returns the queue that a key stood for, if all proofs agree.
func (r *resolver) provedName(key int64) string {
	if o := r.origins[key]; o != nil && len(o.names) == 1 {
		return o.names[0]
	}
	return ""
}

// diagnosis works out the fix for one sequence.
type diagnosis struct {
	*resolver
	fix
	queues *queueList
	// own are the deliveries whose rows match the message, and so were made for it.
	own   []mappings.DeliveryRow
	topic string
	// published is true if the digest proves that the message was published to its topic, and not sent to queues.
	published bool
	doubtful  bool
}

func (d *diagnosis) solve(deliveries []mappings.DeliveryRow) {
	slices.SortFunc(deliveries, func(a, b mappings.DeliveryRow) int { return cmp.Compare(a.ID, b.ID) })
	for _, row := range deliveries {
		// An adoption leaves behind the deliveries that are in no queue.
		if d.message != nil && row.Size == sizeOf(d.message) && (row.Partition == d.message.Partition || d.queues.nameOf(row) == "") {
			d.own = append(d.own, row)
		} else {
			d.strays = append(d.strays, row.ID)
		}
	}
	if d.message == nil {
		return
	}
	d.topic, d.priority, d.orderKey = d.request.Describe(d.message.Envelope)
	d.published = d.topic != "" && d.proves(nil)
	switch sentTo := d.destination(); {
	case len(d.own) > 0:
		d.place(sentTo)
		name := d.queues.nameOf(d.own[0])
		d.doubtful = sentTo == nil && !d.published && d.own[0].Shared == 0 && name != "" && !isLost(name)
	case sentTo != nil:
		d.additions = sentTo
	case !d.published && len(d.strays) == d.message.Refs && d.inOnePartition(deliveries):
		// The deliveries are as many as they should be, and only their size is wrong. It may be the body that is damaged.
		d.kept, d.strays = d.strays, nil
	default:
		d.additions = []string{lostAndFound}
	}
}

func (d *diagnosis) inOnePartition(deliveries []mappings.DeliveryRow) bool {
	return len(deliveries) > 0 && !slices.ContainsFunc(deliveries, func(row mappings.DeliveryRow) bool { return row.Partition != d.message.Partition })
}

// proves reports whether the message was sent to exactly these queues, or with none, published to its topic.
func (d *diagnosis) proves(queues []string) bool {
	return d.request.Digest(queues, d.topic, d.message.Body) == digestOf(d.message.Digest)
}

// destination returns the queues to which the message was sent, or nil if they cannot be known.
func (d *diagnosis) destination() []string {
	if d.published {
		if len(d.own) > 0 {
			return nil
		}
		if names := d.queues.subscribers(d.message.Partition, d.topic); len(names) == d.message.Refs {
			return names
		}
		return nil
	}
	tries := guessBytes / (sizeOf(d.message) + 1<<10)
	for guess := range d.guesses {
		slices.Sort(guess)
		if d.proves(guess) {
			return guess
		}
		tries--
		if tries < 0 {
			break
		}
	}
	return nil
}

// guesses yields destinations, the likeliest first.
func (d *diagnosis) guesses(yield func([]string) bool) {
	current := each(d.own, d.queues.nameOf)
	if len(current) > 0 && !yield(slices.Clone(current)) {
		return
	}
	unshared := len(d.own) == 0 || slices.ContainsFunc(d.own, func(row mappings.DeliveryRow) bool { return row.Shared == 0 })
	if !unshared && len(current) == 1 { // its other deliveries are gone, and with them the names of their queues
		return
	}
	for _, names := range [][]string{{d.lastProved, d.topic}, d.request.Queues, d.queues.names} {
		for _, name := range names {
			if unshared && !yield([]string{name}) || !replaceEach(current, name, yield) {
				return
			}
		}
	}
	if len(d.own) == 0 {
		for names := range maps.Values(d.fanOuts) {
			if !yield(names) {
				return
			}
		}
	}
}

// replaceEach yields the queues with name in the place of each in turn, until yield returns false. Of many queues it replaces
// only the missing ones, since such a message has most likely been acknowledged in some, and then no guess can be right.
func replaceEach(queues []string, name string, yield func([]string) bool) bool {
	const few = 4
	if len(queues) < 2 {
		return true
	}
	for i, old := range queues {
		if (len(queues) <= few || old == "" || isLost(old)) && !yield(slices.Replace(slices.Clone(queues), i, i+1, name)) {
			return false
		}
	}
	return true
}

// place decides the queue of each of the message's own deliveries. It leaves one at most
// in any queue, and none outside sentTo, unless that is nil since the destination is unknown.
func (d *diagnosis) place(sentTo []string) {
	current := each(d.own, d.queues.nameOf)
	vacant := slices.DeleteFunc(slices.Clone(sentTo), func(name string) bool { return slices.Contains(current, name) })
	filled := map[string]bool{}
	for i, row := range d.own {
		name, unnamed := current[i], current[i] == "" || isStandIn(current[i])
		if unnamed && d.origins[row.Queue] == nil {
			d.origins[row.Queue] = &origin{partition: d.message.Partition}
		}
		switch {
		case sentTo == nil && unnamed:
			if d.published || row.Shared != 0 { // otherwise the digest has ruled that name out
				name = cmp.Or(d.provedName(row.Queue), name)
			}
			name = cmp.Or(name, lostName(row.Queue))
		case sentTo == nil || slices.Contains(sentTo, name): // it stays
		case len(vacant) > 0:
			name, vacant = vacant[0], vacant[1:]
			d.lastProved = name
			if unnamed && !slices.Contains(d.origins[row.Queue].names, name) {
				d.origins[row.Queue].names = append(d.origins[row.Queue].names, name)
			}
		default:
			name = ""
		}
		switch {
		case name == "" || filled[name]:
			d.strays = append(d.strays, row.ID)
			continue
		case name == current[i]:
			d.kept = append(d.kept, row.ID)
		default:
			d.moves = append(d.moves, move{delivery: row.Delivery, queue: name, wasReceivable: current[i] != "" && !isLost(current[i])})
		}
		filled[name] = true
		d.unshared = d.unshared || row.Shared == 0
	}
}
