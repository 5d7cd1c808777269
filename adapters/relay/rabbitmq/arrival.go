package rabbitmq

import (
	"encoding/json"
	"fmt"
	"hash/fnv"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/storage"
)

func arrivalOf(d *amqp.Delivery, keyHeader string) relay.Arrival {
	a := relay.Arrival{Message: storage.Message{
		ID: d.MessageId, Body: d.Body, Timestamp: d.Timestamp, Producer: d.AppId,
		// A message without a priority has RabbitMQ's lowest, and must get our usual one.
		Priority: storage.PriorityOf(min(storage.Priority{}.Level()+int(d.Priority), 9)),
	}}
	if d.Exchange != "" {
		a.Topic = d.RoutingKey
	}
	// The TTL counts from a time that RabbitMQ does not tell, so it starts again. One of 0 has been met by this delivery.
	if ms, err := strconv.ParseUint(d.Expiration, 10, 42); err == nil && ms > 0 {
		a.Expires = time.Now().Add(time.Duration(ms) * time.Millisecond)
	}
	for _, property := range [][2]string{
		{"content-type", d.ContentType}, {"content-encoding", d.ContentEncoding}, {"correlation-id", d.CorrelationId},
		{"reply-to", d.ReplyTo}, {"type", d.Type}, {"user-id", d.UserId},
	} {
		if property[1] != "" {
			a.AddHeader(property[0], property[1])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(d.Headers)) {
		if name != "x-delivery-count" && name != "x-acquired-count" { // a quorum queue changes these at each delivery
			a.AddHeader(name, fieldText(d.Headers[name]))
		}
	}
	if keyHeader != "" {
		a.Key = a.Headers[keyHeader]
	}
	return a
}

// redeliveries has hashes of the ID and body of a channel's redelivered messages.
type redeliveries map[[16]byte]bool

// hasTwin reports whether one just like it has come before. No message comes twice on a channel, so the
// producer uses one ID for several, and this one may have been prefetched and never stored.
func (seen redeliveries) hasTwin(d *amqp.Delivery) bool {
	const most = 1 << 18
	if len(seen) == most {
		clear(seen)
	}
	hash := fnv.New128a()
	hash.Write(append([]byte(d.MessageId), 0))
	hash.Write(d.Body)
	key := [16]byte(hash.Sum(nil))
	found := seen[key]
	seen[key] = true
	return found
}

// fieldText writes a table or an array as JSON.
func fieldText(field any) string {
	switch field := field.(type) {
	case nil:
		return ""
	case string:
		return field
	case []byte:
		return string(field)
	case time.Time:
		return field.UTC().Format(time.RFC3339)
	case amqp.Decimal:
		unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(field.Scale)), nil)
		return new(big.Rat).SetFrac(big.NewInt(int64(field.Value)), unit).FloatString(int(field.Scale))
	}
	if text, err := json.Marshal(inUTC(field)); err == nil {
		return string(text)
	}
	return fmt.Sprint(field) // JSON has no NaN
}

// inUTC keeps the machine's time zone out of a field, which must read the same in each redelivery.
func inUTC(field any) any {
	switch field := field.(type) {
	case time.Time:
		return field.UTC()
	case amqp.Table:
		for name, value := range field {
			field[name] = inUTC(value)
		}
	case []any:
		for i, value := range field {
			field[i] = inUTC(value)
		}
	}
	return field
}
