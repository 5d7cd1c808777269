package ordered

import "github.com/restante-mq/restante/storage/driver"

func (t *tx) claim(claim driver.Claim) driver.Grant {
	grant := driver.Grant{Now: t.now, Items: make([][]driver.Item, len(claim.Takers))}
	q, found := t.queue(claim.Queue)
	if !found {
		return grant
	}
	view, rows := t.claimView(q, claim.Scan)
	plan := claim.Plan(view)
	grant.Policy, grant.More = q.policy, plan.More

	for i, entries := range plan.Take {
		for _, entry := range entries {
			leased := rows[entry.Key]
			leased.Entry = entry
			t.replaceEntry(rows[entry.Key], leased)
			grant.Items[i] = append(grant.Items[i], t.item(leased))
		}
	}
	for _, entry := range plan.Promote {
		promoted := rows[entry.Key].movedTo(driver.Ready)
		promoted.Token = entry.Token
		t.replaceEntry(rows[entry.Key], promoted)
	}
	for _, entry := range plan.Retire {
		t.replaceEntry(rows[entry.Key], rows[entry.Key].movedTo(driver.Retired))
	}
	for reason, entries := range plan.Bury {
		for _, entry := range entries {
			t.replaceEntry(rows[entry.Key], rows[entry.Key].buried(reason))
		}
	}
	return grant
}

// claimView also returns the rows behind the view, by key.
func (t *tx) claimView(q queueRow, scan int) (driver.View, map[int64]entryRow) {
	rows := map[int64]entryRow{}
	read := func(entries []driver.Entry, index Range, limit int) []driver.Entry {
		for _, row := range t.entries(index, limit) {
			rows[row.Key] = row
			entries = append(entries, row.Entry)
		}
		return entries
	}
	view := driver.View{Now: t.now, Policy: q.policy}
	view.Ready = read(nil, under(t.lanePrefix(driver.Ready, q.number)), scan)
	for _, lane := range []driver.Lane{driver.Delayed, driver.Taken} {
		view.Due = read(view.Due, upTo(t.lanePrefix(lane, q.number), t.now), driver.DueLimit)
	}
	if q.policy.Strict {
		taken := under(t.lanePrefix(driver.Taken, q.number))
		taken.Reverse = true
		view.Taken = read(nil, taken, driver.DueLimit)
	}
	return view, rows
}
