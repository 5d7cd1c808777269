// Package mqtt is the relay's target and source for an MQTT 5 broker. Messages go at QoS 1,
// with their headers and [relay.IDHeader] as user properties.
//
// It refuses a message that is too large, or has a header that is not UTF-8 or has control
// characters. The keep-alive is the relay's timeout, and at least 30 s.
package mqtt

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"math"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
	"github.com/eclipse/paho.golang/paho/session/state"

	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/adapters/relay/internal/address"
	"github.com/restante-mq/restante/adapters/relay/internal/relayinfo"
	"github.com/restante-mq/restante/internal/async"
)

const minKeepAliveSeconds = 30

func parse(url string) (*address.Address, error) {
	return address.Form{Scheme: "mqtt", Port: "1883", TLSScheme: "mqtts", TLSPort: "8883", Options: []string{"client_id"}}.Parse(url)
}

type target struct{ *address.Address }

// New returns the target that a URL names, without connecting:
//
//	mqtt[s]://USER:PASSWORD@HOST:PORT/TOPIC?client_id=ID
//
// The topic may have slashes. The client ID is random by default; relays that
// share one disconnect each other.
func New(url string) (relay.Target, error) {
	a, err := parse(url)
	if err != nil {
		return nil, err
	}
	if a.Path == "" || strings.ContainsAny(a.Path, "+#") || !isString(a.Path) {
		return nil, address.Invalid("its path must be a topic without wildcards, such as /shop/orders")
	}
	return target{a}, nil
}

// isString reports whether text is an MQTT string that every broker accepts. The client
// would truncate a long one, and a broker may disconnect over the characters excluded here.
func isString(text string) bool {
	return len(text) <= math.MaxUint16 && utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool {
		return unicode.IsControl(r) || unicode.Is(unicode.Noncharacter_Code_Point, r)
	})
}

// greeting returns a CONNECT whose keep-alive covers the timeout, since a ping waits behind an upload.
func greeting(a *address.Address, clientID string, timeout time.Duration) *paho.Connect {
	return &paho.Connect{
		ClientID: clientID, KeepAlive: uint16(min(max(math.Ceil(timeout.Seconds()), minKeepAliveSeconds), math.MaxUint16)),
		Username: a.User, UsernameFlag: a.User != "", Password: []byte(a.Password), PasswordFlag: a.Password != "",
	}
}

func (t target) Connect(ctx context.Context) (relay.Link, error) {
	socket, err := t.Dial(ctx)
	if err != nil {
		return nil, err
	}
	defer async.CloseWhenDone(ctx, socket)()
	l := &link{topic: t.Path, socket: packets.NewThreadSafeConn(socket), session: state.NewInMemory(), maxPacket: math.MaxInt64}
	l.open, l.fail = context.WithCancelCause(context.Background())
	l.client = paho.NewClient(paho.ClientConfig{
		Conn: l.socket, Session: l.session, PacketTimeout: math.MaxInt64, // the relay has its own timeout
		OnClientError:      l.fail,
		OnServerDisconnect: func(d *paho.Disconnect) { l.fail(disconnectError(d)) },
	})
	connect := greeting(t.Address, cmp.Or(t.Options["client_id"], "restante"+rand.Text()[:15]), relayinfo.Of(ctx).Timeout)
	connect.CleanStart = true
	answer, err := l.client.Connect(ctx, connect)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), connectError(answer, err))
	}
	if limits := answer.Properties; limits != nil {
		if limits.MaximumQoS != nil && *limits.MaximumQoS == 0 {
			l.Close()
			return nil, fmt.Errorf("%w: it does not offer QoS 1", relay.ErrSettings)
		}
		if limits.MaximumPacketSize != nil {
			l.maxPacket = int64(*limits.MaximumPacketSize)
		}
	}
	return l, nil
}
