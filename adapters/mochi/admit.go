package mochi

import (
	"errors"
	"fmt"
	"slices"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"
)

var errOtherUsersSession = errors.New("the client ID has another user's session")

// OnConnectAuthenticate asks the other hooks for the login, and then makes this one's checks.
// It is the last event before mochi ends the client ID's former connection.
func (h *hook) OnConnectAuthenticate(client *mqtt.Client, pk packets.Packet) bool {
	loggedIn := slices.ContainsFunc(h.authenticators, func(each mqtt.Hook) bool { return each.OnConnectAuthenticate(client, pk) })
	return loggedIn && h.admit(h.ensureConnection(client), &pk)
}

// admit reports whether an authenticated client may connect. If not, it sends the CONNACK that says why.
func (h *hook) admit(c *connection, connect *packets.Packet) bool {
	client := c.client
	err, code, v3Code := h.checkRoomForSession(client, connect), packets.ErrQuotaExceeded, packets.Err3ServerUnavailable
	if err == nil {
		err, code, v3Code = h.checkWill(client), packets.ErrNotAuthorized, packets.Err3NotAuthorized
	}
	if err == nil {
		err = h.checkOwner(c)
	}
	if err == nil {
		return true
	}
	h.Log.Warn("refused a connection", "client", client.ID, "remote", client.Net.Remote, "error", err)
	refusal := controlPacket(packets.Connack, 0) // mochi's own would blame the password
	refusal.ReasonCode, refusal.Properties.ReasonString = code.Code, err.Error()
	if client.Properties.ProtocolVersion < 5 {
		refusal.ReasonCode = v3Code.Code
	}
	c.sendPacket(refusal)
	client.Stop(err)
	return false
}

// checkRoomForSession refuses a new persistent session past the limit, since each takes memory even while offline.
func (h *hook) checkRoomForSession(client *mqtt.Client, connect *packets.Packet) error {
	const minSessions, memoryPerSession = 100, 2 << 10
	if !persistent(client) {
		return nil
	}
	h.mu.RLock()
	defer h.mu.RUnlock()
	limit := max(minSessions, h.limits.Memory/memoryPerSession)
	if h.sessions[client.ID] == nil && int64(len(h.sessions)) >= limit {
		return fmt.Errorf("the server's memory limit allows %d persistent sessions", limit)
	}
	growth := excessOf(connect.FixedHeader.Remaining)
	if s := h.sessions[client.ID]; s != nil {
		growth -= s.excess
	}
	if growth > 0 && h.sessionExcess+growth > h.limits.Memory {
		return errors.New("the server's memory limit allows no more persistent sessions with so large a CONNECT")
	}
	return nil
}

// excessOf returns what counts towards the memory limit of a CONNECT of that size. A session keeps all of it, with its will, while offline.
func excessOf(size int) int64 {
	const usual = 4 << 10
	return int64(max(0, size-usual))
}

func (h *hook) setExcess(s *session, excess int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.sessionExcess, s.excess = h.sessionExcess+excess-s.excess, excess
}

// checkWill applies the rules of a PUBLISH to a will, which mochi does not.
func (h *hook) checkWill(client *mqtt.Client) error {
	will := &client.Properties.Will
	if will.Flag == 0 {
		return nil
	}
	if isServersOwn(will.TopicName) || tooDeep(will.TopicName) || !isPrintable(will.TopicName) || !h.hooks.OnACLCheck(client, will.TopicName, true) {
		return fmt.Errorf("it may not publish its will to %.80q", will.TopicName)
	}
	return nil
}

// checkOwner gives a connection its client ID, unless another user has that.
func (h *hook) checkOwner(c *connection) error {
	if h.owner != nil {
		c.user = h.owner(c.client)
	} else {
		c.user = string(c.client.Properties.Username)
	}
	if h.reserveClientID(c) {
		return nil
	}
	// The other user's session may have been ended since the last periodic look.
	if err := h.endSessions(c.ctx); err != nil {
		h.Log.Warn(endingWarning, "error", err)
	}
	if h.reserveClientID(c) {
		return nil
	}
	return errOtherUsersSession
}

// reserveClientID reports false if another user has the client ID, stored or connected. A session
// without an owner may be taken by any user, but not while its client is still connecting.
func (h *hook) reserveClientID(c *connection) bool {
	id := c.client.ID
	h.mu.Lock()
	defer h.mu.Unlock()
	taken := slices.ContainsFunc(h.admitted[id], func(each *connection) bool {
		return each.user != c.user && !each.client.Closed() && (each.user != "" || !each.established.Load())
	})
	if s := h.sessions[id]; s != nil && s.owner != "" && s.owner != c.user {
		taken = true
	}
	if taken && !h.isAnonymous() {
		return false
	}
	h.admitted[id], c.admitted = append(h.admitted[id], c), true
	return true
}

// isAnonymous reports whether the server has no logins, so that a user name proves nothing.
func (h *hook) isAnonymous() bool {
	if h.anonymous != nil {
		return h.anonymous()
	}
	return h.allowsAll
}

func (h *hook) setOwner(s *session, user string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s.owner = user
}
