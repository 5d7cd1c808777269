package database

import (
	"context"
	"slices"

	"github.com/restante-mq/restante/internal/mappings"
	"github.com/restante-mq/restante/storage/driver"
)

// claim is a [driver.Claim] on its way through a transaction.
type claim struct {
	driver.Claim
	queue queueRef

	holders mappings.ListHolders
	dueKeys mappings.FindDue
	ready   mappings.TakeReady
	state   mappings.ReadQueue
	due     mappings.TakeEntries

	plan     driver.Plan
	contents mappings.ReadContents
}

// claim looks at the queues, and queues the leases. The grants are complete
// once the transaction has committed.
func (tx *transaction) claim(ctx context.Context, requests []driver.Claim) ([]*claim, error) {
	if len(requests) == 0 {
		return nil, nil
	}
	if err := tx.findQueues(ctx, each(requests, func(c driver.Claim) string { return c.Queue })...); err != nil {
		return nil, err
	}
	claims := each(requests, func(c driver.Claim) *claim { return &claim{Claim: c} })
	var looking []*claim
	for _, c := range claims {
		if ref, exists := tx.queue(c.Queue); exists {
			c.queue, looking = ref, append(looking, c)
		}
	}
	// Strict queues are locked in one order by all.
	slices.SortFunc(looking, func(a, b *claim) int { return int(a.queue.key - b.queue.key) })
	for _, c := range looking {
		c.look(tx)
	}
	if err := tx.run(ctx); err != nil {
		return nil, err
	}
	for _, c := range looking {
		if len(c.dueKeys.Rows) > 0 {
			c.due.Keys = each(c.dueKeys.Rows, func(row mappings.Key) int64 { return row.ID })
			tx.add(&c.due)
		}
	}
	if err := tx.run(ctx); err != nil {
		return nil, err
	}
	for _, c := range looking {
		if len(c.state.Rows) == 0 {
			return nil, errDestroyed()
		}
		c.decide(tx)
	}
	return claims, nil
}

// look reads the clock last, so that all it found due is due by that time.
func (c *claim) look(tx *transaction) {
	partition, queue := tx.partition, c.queue.key
	if c.queue.strict {
		c.holders = mappings.ListHolders{Partition: partition, Queue: queue, Limit: driver.DueLimit}
		tx.add(&mappings.LockQueue{Queue: queue}, &c.holders)
	}
	if c.Scan > 0 {
		c.ready = mappings.TakeReady{Partition: partition, Queue: queue, Limit: c.Scan}
		tx.add(&c.ready)
	}
	c.dueKeys = mappings.FindDue{Partition: partition, Queue: queue, Limit: driver.DueLimit}
	c.state = mappings.ReadQueue{Queue: queue}
	tx.add(&c.dueKeys, &c.state)
}

func (c *claim) view() driver.View {
	state := c.state.Rows[0]
	view := driver.View{Now: timeOf(state.Now), Policy: policyOf(state.Policy), Ready: each(c.ready.Rows, entryOf)}
	for _, row := range c.due.Rows {
		// It was found without a lock, and may have been renewed, settled or adopted since.
		if entry := entryOf(row); row.Queue == c.queue.key && !entry.Due.IsZero() && !entry.Due.After(view.Now) {
			view.Due = append(view.Due, entry)
		}
	}
	for _, row := range c.holders.Rows {
		// A ready head that another transaction has locked is as good as out.
		if !slices.ContainsFunc(view.Ready, func(e driver.Entry) bool { return e.Key == row.ID }) {
			view.Taken = append(view.Taken, entryOf(row))
		}
	}
	return view
}

func (c *claim) decide(tx *transaction) {
	view := c.view()
	if view.Policy.Strict != c.queue.strict {
		tx.note(c.Queue, queueRef{key: c.queue.key, strict: view.Policy.Strict})
		if view.Policy.Strict {
			c.plan.More = true // it has become strict, so the claim must begin with the queue's lock
			return
		}
	}
	c.plan = c.Plan(view)
	if len(c.plan.Promote) > 0 {
		tx.add(&mappings.PromoteEntries{Keys: keysOf(c.plan.Promote)})
	}
	if len(c.plan.Retire) > 0 {
		tx.add(&mappings.RetireEntries{Keys: keysOf(c.plan.Retire)})
	}
	for reason, entries := range c.plan.Bury {
		tx.add(&mappings.BuryEntries{Keys: keysOf(entries), Reason: []byte(reason)})
	}
	leases := map[int64]*mappings.LeaseEntries{}
	for _, entries := range c.plan.Take {
		for _, entry := range entries {
			until := entry.Due.UnixMicro()
			if leases[until] == nil {
				leases[until] = &mappings.LeaseEntries{Token: c.Token, Until: until}
				tx.add(leases[until])
			}
			leases[until].Keys = append(leases[until].Keys, entry.Key)
			c.contents.Keys = append(c.contents.Keys, entry.Key)
		}
	}
	if len(c.contents.Keys) > 0 {
		tx.add(&c.contents)
	}
}

func (c *claim) grant() driver.Grant {
	grant := driver.Grant{Items: make([][]driver.Item, len(c.Takers)), More: c.plan.More}
	if len(c.state.Rows) > 0 {
		grant.Now, grant.Policy = timeOf(c.state.Rows[0].Now), policyOf(c.state.Rows[0].Policy)
	}
	contents := indexContents(c.contents.Rows)
	for i, entries := range c.plan.Take {
		grant.Items[i] = contents.items(entries)
	}
	return grant
}
