package stomp

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/restante-mq/restante/adapters/internal/stompframe"
	"github.com/restante-mq/restante/delivery"
	"github.com/restante-mq/restante/storage"
)

// ackMode is a subscription's ack header.
type ackMode string

const (
	autoAck       ackMode = "auto"
	cumulativeAck ackMode = "client"
	individualAck ackMode = "client-individual"
)

// ackSeparator is between the subscription's number and the message's ID in an ack header.
const ackSeparator = "-"

func (c *connection) ack(f *stompframe.Frame, receipt string) error {
	tx, err := c.transactionOf(f)
	if err != nil {
		return err
	}
	r, mode, err := c.findMessage(f)
	switch {
	case err != nil && tx == nil:
		return ignoreLate(receipt, err)
	case err != nil:
		return err
	}
	received := []*delivery.Received{r}
	if mode == cumulativeAck {
		received = r.Through()
	}
	if tx != nil {
		return c.confirm(receipt, tx.Ack(received...))
	}
	c.session.AckAsync(func(err error) { c.confirmOrEnd(receipt, ignoreLate(receipt, err)) }, received...)
	return nil
}

// nack makes a dead letter, as ActiveMQ does.
func (c *connection) nack(f *stompframe.Frame, receipt string) error {
	if _, found := f.Find("transaction"); found {
		return errors.New("NACK cannot be part of a transaction")
	}
	r, _, err := c.findMessage(f)
	if err == nil {
		err = r.Reject(c.ctx, "its STOMP consumer sent NACK")
	}
	return ignoreLate(receipt, err)
}

// ignoreLate drops the error of an ACK or NACK for a message that the client no
// longer holds, as after an UNSUBSCRIBE, unless it has asked for a receipt.
func ignoreLate(receipt string, err error) error {
	if receipt == "" && errors.Is(err, storage.ErrLeaseLost) {
		return nil
	}
	return err
}

// findMessage returns the message that an ACK or NACK names, and how to acknowledge it.
func (c *connection) findMessage(f *stompframe.Frame) (r *delivery.Received, mode ackMode, err error) {
	var id string
	switch name := f.Get("subscription"); {
	case c.version == stompframe.Version12:
		var number string
		number, id, _ = strings.Cut(f.Get("id"), ackSeparator)
		if n, wrong := strconv.ParseUint(number, 10, 64); wrong != nil || n > c.lastNumber || id == "" {
			err = fmt.Errorf("the id of %s must be the ack header of a MESSAGE", f.Command)
		}
		r, mode = c.byNumber[number].find(id)
	case c.version == stompframe.Version10 && name == "":
		id, err = f.Require("message-id")
		r, mode = c.findAnywhere(id)
	default:
		_, missing := f.Require("subscription")
		id, err = f.Require("message-id")
		err = cmp.Or(err, missing)
		r, mode = c.subscriptions[name].find(id)
	}
	if err == nil && r == nil {
		err = fmt.Errorf("message %.80q awaits no acknowledgement: %w", id, storage.ErrLeaseLost)
	}
	return r, mode, err
}

// findAnywhere is for a frame that names no subscription. If several hold the message, it is
// acknowledged alone, since the client may not have seen what precedes the copy that is chosen.
func (c *connection) findAnywhere(id string) (found *delivery.Received, mode ackMode) {
	for _, s := range c.byNumber {
		switch r, own := s.find(id); {
		case r == nil:
		case found != nil:
			return found, individualAck
		default:
			found, mode = r, own
		}
	}
	return found, mode
}

// find returns the message that awaits an acknowledgement under that message-id, or nil. The subscription may be nil.
func (s *subscription) find(id string) (*delivery.Received, ackMode) {
	if s == nil || s.mode == autoAck {
		return nil, autoAck
	}
	r := s.consumer.Find(id)
	if r != nil {
		return r, s.mode
	}
	if plain, err := strconv.Unquote(id); err == nil && messageID(s.version, plain) == id {
		r = s.consumer.Find(plain)
	}
	return r, s.mode
}
