package delivery

import "github.com/restante-mq/restante/storage"

// doubts are the IDs of the latest publishes whose outcome was unknown. If one was
// stored after all, its resend is a duplicate that no live subscriber has seen.
type doubts struct{ recent, older map[string]bool }

func (d *doubts) add(id string) {
	if d.recent == nil || len(d.recent) == storage.MaxBatch {
		d.older, d.recent = d.recent, map[string]bool{}
	}
	d.recent[id] = true
}

// end reports whether the ID was in doubt.
func (d *doubts) end(id string) bool {
	doubted := d.recent[id] || d.older[id]
	delete(d.recent, id)
	delete(d.older, id)
	return doubted
}
