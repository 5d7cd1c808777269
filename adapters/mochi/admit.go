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
	return loggedIn && h.admit(h.ensureConnection(client))
}

// admit reports whether an authenticated client may connect. If not, it sends the CONNACK that says why.
func (h *hook) admit(c *connection) bool {
	client := c.client
	err, code, v3Code := h.checkRoomForSession(client), packets.ErrQuotaExceeded, packets.Err3ServerUnavailable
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
func (h *hook) checkRoomForSession(client *mqtt.Client) error {
	const minSessions, memoryPerSession = 100, 2 << 10
	h.mu.RLock()
	defer h.mu.RUnlock()
	limit := max(minSessions, h.limits.Memory/memoryPerSession)
	if persistent(client) && h.sessions[client.ID] == nil && int64(len(h.sessions)) >= limit {
		return fmt.Errorf("the server's memory limit allows %d persistent sessions", limit)
	}
	return nil
}

// checkWill applies the rules of a PUBLISH to a will, which mochi does not.
func (h *hook) checkWill(client *mqtt.Client) error {
	will := &client.Properties.Will
	if will.Flag == 0 {
		return nil
	}
	if !mqtt.IsValidFilter(will.TopicName, true) || tooDeep(will.TopicName) || !h.hooks.OnACLCheck(client, will.TopicName, true) {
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
