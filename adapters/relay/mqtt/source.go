package mqtt

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/adapters/relay/internal/address"
	"github.com/restante-mq/restante/adapters/relay/internal/inbox"
	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage"
)

type source struct{ *address.Address }

// NewSource returns the source that a URL names, without connecting:
//
//	mqtt[s]://USER:PASSWORD@HOST:PORT/FILTER?client_id=ID
//
// Write a # in the filter as %23. The source subscribes at QoS 1, in a session that never expires. Given
// another client's ID, it takes over that session with its messages. MQTT has no message IDs, so a
// redelivery is stored again, unless a relay sent the message.
func NewSource(url string) (relay.Source, error) {
	a, err := parse(url)
	if err != nil {
		return nil, err
	}
	if !isFilter(a.Path) {
		return nil, address.Invalid("its path must be a topic filter, such as /shop/+/orders or /shop/%%23")
	}
	return source{a}, nil
}

func isFilter(text string) bool {
	levels := strings.Split(text, "/")
	for i, level := range levels {
		if strings.ContainsAny(level, "+#") && level != "+" && (level != "#" || i < len(levels)-1) {
			return false
		}
	}
	return text != "" && isString(text)
}

func (s source) Open(ctx context.Context, reading relay.Reading) (relay.Reader, error) {
	socket, err := s.Dial(ctx)
	if err != nil {
		return nil, err
	}
	defer async.CloseWhenDone(ctx, socket)()
	watched := &address.Watched{Conn: socket}
	r := &reader{
		socket: socket, in: bufio.NewReaderSize(watched, 64<<10), window: reading.Window,
		answered: make(chan struct{}), stopped: make(chan struct{}),
	}
	keepAlive, err := s.logIn(r, reading)
	if err != nil {
		socket.Close()
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	watched.Silence = 2 * keepAlive
	r.open, r.fail = context.WithCancelCause(context.Background())
	r.inbox = inbox.New[token](r.open)
	subscribed := r.answered
	go r.listen()
	go async.Every(r.open, keepAlive/2, func(time.Time) { r.send(&packets.Pingreq{}) })
	const onlyIfNew = 1 // or each connection would bring the retained messages again
	r.send(&packets.Subscribe{
		PacketID: 1, Properties: &packets.Properties{}, Subscriptions: []packets.SubOptions{{Topic: s.Path, QoS: 1, RetainHandling: onlyIfNew}},
	})
	if _, err := r.inbox.AwaitAnswer(ctx, subscribed); err != nil {
		r.Close(ctx)
		return nil, err
	}
	return r, nil
}

// logIn resumes the session, and returns the keep-alive.
func (s source) logIn(r *reader, reading relay.Reading) (time.Duration, error) {
	connect := greeting(s.Address, s.ClientID(reading.Queue), reading.Timeout)
	connect.Properties = &paho.ConnectProperties{
		SessionExpiryInterval: new(uint32(math.MaxUint32)), ReceiveMaximum: new(uint16(2 * reading.Window)), RequestProblemInfo: true,
	}
	packet := connect.Packet()
	packet.ProtocolName, packet.ProtocolVersion = "MQTT", 5
	if _, err := packet.WriteTo(r.socket); err != nil {
		return 0, err
	}
	first, err := packets.ReadPacket(r.in)
	if err != nil {
		return 0, fmt.Errorf("log in over MQTT 5: %w", err)
	}
	answer, ok := first.Content.(*packets.Connack)
	switch {
	case !ok:
		return 0, fmt.Errorf("%w: it answered CONNECT with %s", relay.ErrSettings, first.PacketType())
	case answer.ReasonCode != 0:
		return 0, connectError(paho.ConnackFromPacketConnack(answer), errors.New("the broker has refused the connection"))
	case answer.Properties.SessionExpiryInterval != nil && *answer.Properties.SessionExpiryInterval == 0:
		return 0, fmt.Errorf("%w: it keeps no session, so an outage would lose messages", relay.ErrSettings)
	case answer.Properties.ServerKeepAlive != nil:
		connect.KeepAlive = cmp.Or(*answer.Properties.ServerKeepAlive, connect.KeepAlive)
	}
	return time.Duration(connect.KeepAlive) * time.Second, nil
}

// arrivalOf names the properties as Restante's own MQTT broker does. The packet ID is no message ID, since it is soon used again.
func arrivalOf(p *packets.Publish) relay.Arrival {
	a := relay.Arrival{Message: storage.Message{Topic: p.Topic, Body: p.Payload}}
	properties := p.Properties
	if seconds := properties.MessageExpiry; seconds != nil {
		a.Expires = time.Now().Add(time.Duration(max(*seconds, 1)) * time.Second) // under a second may be rounded down
	}
	if properties.ContentType != "" {
		a.AddHeader("content-type", properties.ContentType)
	}
	if len(properties.CorrelationData) > 0 {
		a.AddHeader("correlation-id", string(properties.CorrelationData))
	}
	if properties.ResponseTopic != "" {
		a.AddHeader("reply-to", "/topic/"+properties.ResponseTopic)
	}
	if format := properties.PayloadFormat; format != nil && *format == 1 {
		a.AddHeader("amq-msg-type", "text")
	}
	if p.Retain {
		a.AddHeader("mqtt-retain", "1")
	}
	for _, property := range properties.User {
		a.AddHeader(property.Key, property.Value)
	}
	return a
}
