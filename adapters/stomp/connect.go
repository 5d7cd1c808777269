package stomp

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/restante-mq/restante/adapters/socket"
	"github.com/restante-mq/restante/delivery"
)

func (c *connection) connect(f *frame) error {
	accepted := f.get("accept-version")
	agreed, err := negotiate(accepted)
	c.version = agreed
	if err != nil {
		return err
	}
	if agreed == version10 || strings.HasPrefix(accepted, " ") { // from any other client, a passcode's spaces count
		f.trimValues()
	}
	incoming, outgoing, err := parseHeartBeat(f)
	if err != nil {
		return err
	}
	login, err := c.logIn(f)
	if err != nil {
		return err
	}
	if err := socket.Admit(c.conn); err != nil {
		return err
	}
	if err := c.openSession(login, f.get("client-id")); err != nil {
		return err
	}
	c.in.silence = missedHeartBeats * incoming
	_ = c.conn.SetWriteDeadline(time.Time{}) // fails only if it is closed

	c.out.Write(func(out []byte) []byte {
		out = fmt.Appendf(out, "CONNECTED\nversion:%s\nserver:Restante\nsession:ID:%s\nheart-beat:%d,%d\n",
			c.version, rand.Text(), outgoing.Milliseconds(), incoming.Milliseconds())
		if id, found := f.find("request-id"); found && !strings.ContainsAny(id, "\r\n") { // this frame has no escapes
			out = fmt.Appendf(out, "response-id:%s\n", id)
		}
		return appendBody(out, nil)
	}, nil)
	if outgoing > 0 { // a little early, since some clients allow no lateness
		c.sendHeartBeats(outgoing-heartBeatLead, func() bool { return true })
	}
	if c.clientID != "" {
		c.probeWhenStuck()
	}
	return nil
}

// clientKey keeps each user's client-ids apart, so that nobody can take another's.
type clientKey struct{ login, clientID string }

func (c *connection) openSession(login, clientID string) (err error) {
	key := clientKey{login, clientID}
	if clientID != "" {
		if _, taken := c.clientIDs.LoadOrStore(key, c); taken {
			return fmt.Errorf("the client-id %.80q is connected already", clientID)
		}
	}
	c.clientKey = key
	c.session, err = c.broker.Session(delivery.SessionOptions{
		Mode: delivery.Client, Admission: c.options.Admission, HaltOnFailure: true, Peer: &delivery.Peer{CutOff: c.end},
		User: delivery.User{Name: login, MaySend: bindLogin(login, c.options.MaySend), MayReceive: bindLogin(login, c.options.MayReceive)},
	})
	if err != nil {
		c.clientIDs.Delete(key)
	}
	return err
}

func bindLogin(login string, may func(string, delivery.Destination) bool) func(delivery.Destination) bool {
	if may == nil {
		return nil
	}
	return func(d delivery.Destination) bool { return may(login, d) }
}

// refusalKey is the key, in the context of [Options.Authenticate], of the *string that a refused client is told.
type refusalKey struct{}

// SetRefusal gives the reason that the client is told if [Options.Authenticate] returns
// false, as when the passcode could not be checked. Authenticate calls it with its context.
func SetRefusal(ctx context.Context, reason string) {
	if refusal, ok := ctx.Value(refusalKey{}).(*string); ok {
		*refusal = reason
	}
}

// logIn returns the checked login, which is empty if there is no [Options.Authenticate].
func (c *connection) logIn(f *frame) (string, error) {
	check := c.options.Authenticate
	if check == nil {
		return "", nil
	}
	login, refusal := f.get("login"), "the login or passcode is wrong"
	if !check(context.WithValue(c.ctx, refusalKey{}, &refusal), login, f.get("passcode")) {
		return "", errors.New(refusal)
	}
	return login, nil
}
