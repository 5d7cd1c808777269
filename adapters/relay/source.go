package relay

import (
	"context"
	"strconv"
	"time"

	"github.com/restante-mq/restante/storage"
)

// Source is a place on a broker that messages are taken from.
type Source interface {
	// Open tries once to connect and subscribe. ctx bounds only that try. It marks
	// wrong credentials and a missing place with [ErrSettings]. Any other error is an outage.
	Open(ctx context.Context, reading Reading) (Reader, error)
	// String names the place, without credentials.
	String() string
}

// Reading tells a source about the ingest that opens it.
type Reading struct {
	// Queue is where the messages go. A durable subscription is named after it by default.
	Queue string
	// Window is the most messages that one Read returns. A reader may prefetch as many again.
	Window int
	// Timeout is how long the broker has to answer.
	Timeout time.Duration
}

// Reader is a connection to a source, used by one goroutine. After any error it is closed and replaced,
// and the broker must then deliver again what was not acknowledged, ahead of later messages.
type Reader interface {
	// Read waits for a message, and returns it with those that have arrived behind it, in order.
	// If ctx ends first it returns nothing and no error, and may be called again.
	Read(ctx context.Context) ([]Arrival, error)
	// Ack acknowledges all that the last Read returned. It need not wait for an answer.
	Ack(ctx context.Context) error
	// Backlog asks the broker how many messages are left, prefetched ones included or not.
	// One that cannot count them gives [UnknownBacklog], once it has shown that it still answers.
	// It is called only when all that was read has been acknowledged.
	Backlog(ctx context.Context) (int64, error)
	// Close gives the acknowledgements until ctx ends to reach the broker, and frees the reader.
	Close(ctx context.Context)
}

// UnknownBacklog is the backlog of a source that cannot count its messages.
const UnknownBacklog = -1

// Arrival is a message as its source delivered it. It need not be within the store's limits.
type Arrival struct {
	// Message has the source's ID, or none. All of it must be the same in each redelivery, but for
	// the TTL, which is ignored, and the time at which it is due.
	storage.Message
	// Scope names the place within which the ID is unique, if the broker knows a name that
	// outlasts a change of address. By default it is the source's String.
	Scope string
	// First says that the broker has never delivered it before. It is then a new message even if
	// its ID and content are known, as they may be where producers choose the IDs.
	First bool
	// Expires is zero for a message that does not expire.
	Expires time.Time
	// Fault, unless nil, is why the message could not be read properly. It becomes a dead letter.
	Fault error

	// repeats counts the further values of each header name.
	repeats map[string]int
}

// AddHeader sets a header. A name that is repeated becomes NAME.2, NAME.3 and so on.
func (a *Arrival) AddHeader(name, value string) {
	if a.Headers == nil {
		a.Headers = map[string]string{}
	}
	for free := name; ; free = name + "." + strconv.Itoa(a.repeats[name]+1) {
		if _, taken := a.Headers[free]; !taken {
			a.Headers[free] = value
			return
		}
		if a.repeats == nil {
			a.repeats = map[string]int{}
		}
		a.repeats[name]++
	}
}
