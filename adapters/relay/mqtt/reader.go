package mqtt

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"sync"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/adapters/relay/internal/inbox"
	"github.com/restante-mq/restante/internal/async"
)

// token is how a message is acknowledged. A session that was another client's may hold messages at QoS 2.
type token struct {
	qos      byte
	packetID uint16
}

// reader reads packets itself, since the client sends late acknowledgements only at intervals, one to a write.
type reader struct {
	socket net.Conn
	in     *bufio.Reader
	window int
	inbox  *inbox.Inbox[token]
	tokens []token
	// open ends, with the cause, when the connection is of no more use. stopped closes once nothing reads it.
	open    context.Context
	fail    context.CancelCauseFunc
	stopped chan struct{}

	mu sync.Mutex
	// answered closes at the next SUBACK or PINGRESP. It is nil if nobody waits for one.
	answered chan struct{}
}

// send writes packets in one call, which keeps them apart from another goroutine's. It ends the connection if that fails.
func (r *reader) send(batch ...io.WriterTo) {
	var out bytes.Buffer
	for _, packet := range batch {
		if _, err := packet.WriteTo(&out); err != nil {
			r.fail(err)
			return
		}
	}
	if _, err := out.WriteTo(r.socket); err != nil {
		r.fail(err)
	}
}

func (r *reader) listen() {
	defer close(r.stopped)
	for {
		r.inbox.AwaitRoom()
		packet, err := packets.ReadPacket(r.in)
		if err != nil {
			r.fail(err)
			return
		}
		if err := r.handle(packet); err != nil {
			r.fail(err)
		}
	}
}

func (r *reader) handle(packet *packets.ControlPacket) error {
	switch p := packet.Content.(type) {
	case *packets.Publish:
		r.inbox.Put(arrivalOf(p), token{p.QoS, p.PacketID})
	case *packets.Pubrel:
		r.send(&packets.Pubcomp{PacketID: p.PacketID, Properties: &packets.Properties{}})
	case *packets.Suback:
		if err := subackError(p); err != nil {
			return err
		}
		r.answer()
	case *packets.Pingresp:
		r.answer()
	case *packets.Disconnect:
		return disconnectError(paho.DisconnectFromPacketDisconnect(p))
	default:
		return fmt.Errorf("the broker sent %s to a subscriber", packet.PacketType())
	}
	return nil
}

func (r *reader) answer() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.answered != nil {
		close(r.answered)
		r.answered = nil
	}
}

func (r *reader) Read(ctx context.Context) (arrivals []relay.Arrival, err error) {
	arrivals, r.tokens, err = r.inbox.Take(ctx, r.window)
	return arrivals, err
}

func (r *reader) Ack(ctx context.Context) error {
	defer async.CloseWhenDone(ctx, r.socket)()
	acks := make([]io.WriterTo, 0, len(r.tokens))
	for _, t := range r.tokens {
		switch t.qos {
		case 1:
			acks = append(acks, &packets.Puback{PacketID: t.packetID, Properties: &packets.Properties{}})
		case 2:
			acks = append(acks, &packets.Pubrec{PacketID: t.packetID, Properties: &packets.Properties{}})
		}
	}
	r.send(acks...)
	return context.Cause(r.open)
}

// Backlog can only ask whether the broker still answers.
func (r *reader) Backlog(ctx context.Context) (int64, error) {
	if r.inbox.Len() > 0 {
		return relay.UnknownBacklog, nil
	}
	defer async.CloseWhenDone(ctx, r.socket)()
	answered := make(chan struct{})
	r.mu.Lock()
	r.answered = answered
	r.mu.Unlock()
	r.send(&packets.Pingreq{})
	_, err := r.inbox.AwaitAnswer(ctx, answered)
	return relay.UnknownBacklog, err
}

// Close reads on until the broker hangs up, since closing with input unread could destroy the last acknowledgements.
func (r *reader) Close(ctx context.Context) {
	defer r.socket.Close()
	defer async.CloseWhenDone(ctx, r.socket)()
	r.fail(net.ErrClosed)
	r.send(&packets.Disconnect{Properties: &packets.Properties{}})
	<-r.stopped
}
