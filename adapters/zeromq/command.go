package zeromq

import "github.com/restante-mq/restante/internal/queueserver"

// registrationID names a subscription and the client session that registered it.
type registrationID struct{ session, subscription string }

// command is a REGISTER, UNREGISTER, PING or ACK.
type command struct {
	name string
	registrationID
	// argument is the prefix of a REGISTER, or the message ID of an ACK.
	argument string
}

// parseCommand returns the zero command for what the protocol ignores without a reply.
func parseCommand(frames [][]byte) command {
	if len(frames) < 3 {
		return command{}
	}
	c := command{name: string(frames[0]), registrationID: registrationID{string(frames[1]), string(frames[2])}}
	switch {
	case !queueserver.IsName(c.session) || !queueserver.IsName(c.subscription):
	case len(frames) == 3 && (c.name == "UNREGISTER" || c.name == "PING"):
		return c
	case len(frames) == 4 && (c.name == "ACK" || c.name == "REGISTER" && len(frames[3]) <= queueserver.MaxTopic):
		c.argument = string(frames[3])
		return c
	}
	return command{}
}

// publishCommand is a PUBLISH as it came. [publishCommand.message] checks it.
type publishCommand struct {
	id, topic, identity, tags, timestamp, expiration, compression string
	data                                                          []byte
}

func parsePublish(frames [][]byte) (_ publishCommand, ok bool) {
	text := func(i int) string { return string(frames[i]) }
	if len(frames) != 9 || text(0) != "PUBLISH" {
		return publishCommand{}, false
	}
	return publishCommand{
		id: text(1), topic: text(2), identity: text(3), tags: text(4),
		timestamp: text(5), expiration: text(6), compression: text(7), data: frames[8],
	}, true
}
