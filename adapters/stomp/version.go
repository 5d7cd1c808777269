package stomp

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/restante-mq/restante/adapters/internal/stompframe"
)

var errVersion = errors.New("accept-version must offer STOMP 1.0, 1.1 or 1.2")

// negotiate returns the highest version that an accept-version header offers. An empty one offers 1.0.
func negotiate(accepted string) (stompframe.Version, error) {
	offered := strings.FieldsFunc(accepted, func(r rune) bool { return r == ',' || strings.ContainsRune(stompframe.Padding, r) })
	for _, v := range []stompframe.Version{stompframe.Version12, stompframe.Version11} {
		if slices.Contains(offered, string(v)) {
			return v, nil
		}
	}
	if len(offered) > 0 && !slices.Contains(offered, string(stompframe.Version10)) {
		return stompframe.Version10, errVersion
	}
	return stompframe.Version10, nil
}

// messageID returns the message-id header for an ID. One that an ACK of this version could not bring back is quoted.
func messageID(v stompframe.Version, id string) string {
	if v == stompframe.Version11 && strings.HasSuffix(id, "\r") || v == stompframe.Version10 && (strings.ContainsAny(id, "\r\n") || stompframe.Trim(id) != id) {
		return strconv.Quote(id)
	}
	return id
}
