package stomp

import (
	"strings"

	"github.com/restante-mq/restante/adapters/internal/stompframe"
	"github.com/restante-mq/restante/delivery"
)

func (c *connection) destinationOf(f *stompframe.Frame) (delivery.Destination, error) {
	text, err := f.Require("destination")
	if err != nil {
		return delivery.Destination{}, err
	}
	d, err := c.session.ParseDestination(spellDestination(text))
	if err != nil {
		return d, err
	}
	return d, checkDestination(d)
}

// setReplyTo resolves a temporary reply-to, whose name means something only on this connection. Any other is just text.
func (c *connection) setReplyTo(m *delivery.Message) (err error) {
	text := spellDestination(m.Properties[replyToHeader])
	switch kind, _, _ := strings.Cut(strings.TrimPrefix(text, "/"), "/"); kind {
	case "temp-queue", "temp-topic", "remote-temp-queue", "remote-temp-topic":
		m.ReplyTo, err = c.session.ParseDestination(text)
	}
	return err
}
