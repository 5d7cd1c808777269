package gocloud

import (
	"bytes"
	"net/url"
	"strings"

	"gocloud.dev/pubsub/driver"

	"github.com/restante-mq/restante/storage"
)

// KeyMetadata is the metadata field that holds [storage.Message.Key]. Of a subscription's
// messages with one key, one at a time is out, in the order in which they were sent.
const KeyMetadata = "restante_key"

// escapedPrefix marks a header whose name is escaped. It is stored, so it must not change.
const escapedPrefix = "restante_escaped_"

// encode copies what it takes, since retries outlive a Send whose context has ended.
func encode(m *driver.Message) storage.Message {
	stored := storage.Message{Body: bytes.Clone(m.Body), Headers: make(map[string]string, len(m.Metadata))}
	for field, value := range m.Metadata {
		if field == KeyMetadata && value != "" {
			stored.Key = value
		} else {
			stored.Headers[headerOf(field)] = value
		}
	}
	return stored
}

func decode(d *storage.Delivery) *driver.Message {
	metadata := make(map[string]string, len(d.Headers)+1)
	for header, value := range d.Headers {
		metadata[fieldOf(header)] = value
	}
	if d.Key != "" {
		metadata[KeyMetadata] = d.Key
	}
	return &driver.Message{LoggableID: d.ID, Body: d.Body, Metadata: metadata, AckID: d, AsFunc: as(d)}
}

// headerOf escapes a name that no header may have, or that looks escaped. Any other stays as it is.
func headerOf(field string) string {
	if field == "" || strings.ContainsRune(field, 0) || strings.HasPrefix(field, escapedPrefix) {
		return escapedPrefix + url.QueryEscape(field)
	}
	return field
}

// fieldOf undoes headerOf, and leaves alone a name that it did not produce.
func fieldOf(header string) string {
	if escaped, found := strings.CutPrefix(header, escapedPrefix); found {
		if field, err := url.QueryUnescape(escaped); err == nil && headerOf(field) == header {
			return field
		}
	}
	return header
}
