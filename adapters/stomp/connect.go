package stomp

import (
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"github.com/restante-mq/restante/adapters/internal/stompframe"
	"github.com/restante-mq/restante/adapters/socket"
	"github.com/restante-mq/restante/delivery"
)

func (c *connection) connect(f *stompframe.Frame) error {
	accepted := f.Get("accept-version")
	agreed, err := negotiate(accepted)
	c.version = agreed
	if err != nil {
		return err
	}
	if agreed == stompframe.Version10 || strings.HasPrefix(accepted, " ") { // from any other client, a passcode's spaces count
		f.TrimValues()
	}
	incoming, outgoing, err := parseHeartBeat(f)
	if err != nil {
		return err
	}
	user, err := c.logIn(f)
	if err != nil {
		return err
	}
	if err := socket.Admit(c.conn); err != nil {
		return err
	}
	if err := c.openSession(user, f.Get("client-id")); err != nil {
		return err
	}
	c.in.silence = missedHeartBeats * incoming
	_ = c.conn.SetWriteDeadline(time.Time{}) // fails only if it is closed

	c.out.Write(func(out []byte) []byte {
		out = fmt.Appendf(out, "CONNECTED\nversion:%s\nserver:Restante\nsession:ID:%s\nheart-beat:%d,%d\n",
			c.version, rand.Text(), outgoing.Milliseconds(), incoming.Milliseconds())
		if id, found := f.Find("request-id"); found && !strings.ContainsAny(id, "\r\n") { // this frame has no escapes
			out = fmt.Appendf(out, "response-id:%s\n", id)
		}
		return stompframe.AppendBody(out, nil)
	}, nil)
	if outgoing > 0 {
		c.sendHeartBeats(early(outgoing), func() bool { return true })
	}
	if c.clientID != "" {
		c.probeWhenStuck()
	}
	return nil
}

// clientKey keeps each user's client-ids apart, so that nobody can take another's.
type clientKey struct{ login, clientID string }

func (c *connection) openSession(user delivery.User, clientID string) (err error) {
	key := clientKey{user.Name, clientID}
	if clientID != "" {
		if _, taken := c.clientIDs.LoadOrStore(key, c); taken {
			return fmt.Errorf("the client-id %.80q is connected already", clientID)
		}
	}
	c.clientKey = key
	c.session, err = c.broker.Session(delivery.SessionOptions{
		Mode: delivery.Client, Admission: c.options.Admission, HaltOnFailure: true, Peer: &delivery.Peer{CutOff: c.end, Eager: true},
		User: user,
	})
	if err != nil {
		c.clientIDs.Delete(key)
	}
	return err
}

func (c *connection) logIn(f *stompframe.Frame) (delivery.User, error) {
	if c.options.LogIn == nil {
		return delivery.User{}, nil
	}
	return c.options.LogIn(c.ctx, f.Get("login"), f.Get("passcode"), c.end)
}
