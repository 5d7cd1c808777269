package relay

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"

	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage"
)

// The headers of a dead letter that an ingest could not store as it came.
const (
	// RefusedHeader holds the headers and fields that the store does not take, encoded as a URL's query.
	RefusedHeader = "restante-refused"
	// PartHeader marks a piece of what was too large even for a dead letter, such as "body 2/3" or "headers 1/1".
	PartHeader = "restante-part"
)

// partBytes is within every database's default limit on a statement. It is a
// multiple of three, so that the parts in base64 have no padding between them and decode as one.
const partBytes = 510 << 10

// refuse stores messages that have a fault as dead letters, and warns once.
func (k *keeper) refuse(ctx context.Context, messages []*incoming) error {
	var added []*incoming
	for _, m := range messages {
		if m.hasOriginalID() {
			m.yieldID()
		}
		duplicate, err := k.bury(ctx, m)
		if duplicate && m.First || errors.Is(err, storage.ErrConflict) {
			m.yieldID()
			duplicate, err = k.bury(ctx, m)
		}
		switch {
		case err != nil:
			return fmt.Errorf("cannot keep a refused message, which stays at the source: %w", err)
		case duplicate:
			k.counts.Duplicates++
		default:
			k.counts.Refused++
			added = append(added, m)
		}
	}
	if len(added) > 0 {
		k.log.WarnContext(ctx, "messages that cannot be stored as they are become dead letters",
			"count", len(added), "first", added[0].ID, "error", added[0].Fault)
	}
	return nil
}

// bury keeps all of a message but its schedule and expiry. Where it can, it makes one dead letter, which is fit to be replayed.
func (k *keeper) bury(ctx context.Context, m *incoming) (duplicate bool, err error) {
	put := func(letter storage.Message) error {
		return k.persist(ctx, func() (err error) {
			duplicate, err = storage.Internal(private.Key{}).KeepRefused(ctx, k.store, k.queue, letter, m.Fault.Error(), k.window(m))
			return err
		})
	}
	letter, rest := storable(m.Message)
	putParts := func(what string, content []byte) error {
		parts := slices.Collect(slices.Chunk(content, partBytes))
		for i, body := range parts {
			part := letter
			part.ID, part.Body, part.Headers = fmt.Sprintf("%s/%s/%d", letter.ID, what, i+1), body, maps.Clone(letter.Headers)
			part.Headers[PartHeader] = fmt.Sprintf("%s %d/%d", what, i+1, len(parts))
			if err := put(part); err != nil {
				return err
			}
		}
		return nil
	}
	if len(rest) > storage.MaxHeaders/8 {
		if err := putParts("headers", []byte(rest)); err != nil {
			return false, err
		}
	} else if rest != "" {
		letter.Headers[RefusedHeader] = rest
	}
	if err = put(letter); errors.Is(err, storage.ErrTooLarge) && len(letter.Body) > 0 {
		err = putParts("body", letter.Body)
	}
	return duplicate, err
}

// storable returns a message whose fields and headers the store takes, and the rest of them encoded.
func storable(m storage.Message) (storage.Message, string) {
	rest, unfit := url.Values{}, storage.Message{}
	if !isText(m.Topic, storage.MaxName) {
		unfit.Topic, m.Topic = m.Topic, ""
	}
	if !isText(m.Producer, storage.MaxName) {
		unfit.Producer, m.Producer = m.Producer, ""
	}
	room := storage.MaxHeaders * 3 / 4 // the remainder is for the two headers above
	tagBytes := 0
	for _, tag := range m.Tags {
		tagBytes += len(tag)
	}
	if tagBytes > room || slices.ContainsFunc(m.Tags, func(tag string) bool { return !isName(tag) }) {
		unfit.Tags, m.Tags = m.Tags, nil
	} else {
		room -= tagBytes
	}
	if level := m.Priority.Level(); level < 0 || level > 9 {
		rest.Add(PriorityHeader, m.Priority.String())
		m.Priority = storage.Priority{}
	}
	fields := map[string]string{}
	setNames(fields, unfit)
	for name, value := range fields {
		rest.Add(name, value)
	}

	headers := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(m.Headers)) {
		value := m.Headers[name]
		if size := len(name) + len(value); isName(name) && size <= room && name != RefusedHeader && name != PartHeader {
			headers[name] = value
			room -= size
		} else {
			rest.Add(name, value)
		}
	}
	m.Headers = headers
	return m, rest.Encode()
}

func isName(text string) bool { return text != "" && isText(text, storage.MaxName) }
