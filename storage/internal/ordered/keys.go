package ordered

import (
	"encoding/binary"
	"time"

	"github.com/restante-mq/restante/storage/driver"
)

// The key layout, which is stored. Numbers take eight bytes, high byte first,
// and a name that something follows ends in NUL, so keys sort as their parts do.
//
// A message in one queue is four keys: its content, its ID, its delivery, and the
// delivery's place in a lane. Tables without an arrow are indexes, and have no values.
//
// One counter numbers partitions, queues, messages, deliveries and records. So an adoption
// renumbers nothing and moves no content. A message's deliveries are numbered straight
// after it, so a scan of them by key gives whole messages, oldest first.
const (
	counterKey     = "#" // → the last number given out
	nameKey        = "@" // → a random name for the engine's data
	contentTable   = "c" // sequence → ID, envelope, body
	defaultsTable  = "i" // broker → its default identities
	partitionTable = "p" // broker, identity → partitionRow
	partitionData  = "d" // partition, then one of the tables below

	queueTable            = "q" // name → queueRow
	queueNameTable        = "n" // queue → name
	subscriptionTable     = "s" // queue name, pattern → its selector, or nothing
	messageTable          = "m" // ID → messageRow
	deliveryTable         = "e" // key → deliveryRow
	laneTable             = "l" // lane, queue, place, key → its expiry, or nothing if it has none or format 1 stored it
	holderTable           = "h" // queue, order key → holderRow
	deliveryExpiryTable   = "x" // time from which the sweep may take it, key
	rememberedTable       = "k" // ID → digest, time until which it is remembered
	rememberedExpiryTable = "y" // time, ID
	recordTable           = "r" // collection, ID → recordRow
	recordOrderTable      = "o" // collection, sequence → ID
	recordTopicTable      = "t" // collection, topic, sequence → ID
	recordExpiryTable     = "z" // time, collection, ID
)

const (
	numberSize = 8
	nameEnd    = "\x00"
)

func number(n int64) string {
	var b [numberSize]byte
	binary.BigEndian.PutUint64(b[:], uint64(n))
	return string(b[:])
}

// firstNumber reads the number with which s begins.
func firstNumber(s string) int64 {
	return int64(binary.BigEndian.Uint64([]byte(s[:numberSize])))
}

func lastNumber(s string) int64 { return firstNumber(s[len(s)-numberSize:]) }

// under is the range of the keys that begin with prefix.
func under(prefix string) Range {
	end := []byte(prefix)
	for end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	end[len(end)-1]++
	return Range{From: prefix, To: string(end)}
}

// upTo is the range of the keys in which prefix is followed by a time no later than now.
func upTo(prefix string, now time.Time) Range {
	return Range{From: prefix, To: prefix + number(micros(now)+1)}
}

func micros(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMicro()
}

func partitionKey(p driver.Partition) string {
	return partitionTable + p.Broker + nameEnd + p.Identity
}

func contentKey(seq int64) string { return contentTable + number(seq) }

func (t *tx) laneStart(lane driver.Lane) string {
	return t.prefix + laneTable + string(rune(lane))
}

func (t *tx) lanePrefix(lane driver.Lane, queue int64) string {
	return t.laneStart(lane) + number(queue)
}

// laneKey is lanePrefix with the delivery's place and key, made in one allocation.
func (t *tx) laneKey(row *deliveryRow) string {
	return t.prefix + laneTable + string(rune(row.Lane)) + number(row.queue) + number(place(row.Delivery)) + number(row.Key)
}

// TableEnd returns the end of the table that a key is in, or "" after the last. The blocked
// lane counts as a table of its own.
//
// Traffic writes at the end of each table. A log-structured engine that ends its files there
// keeps those keys from overlapping the next table's backlog, which each compaction would rewrite.
func TableEnd(key string) string {
	switch {
	case key < contentTable:
		return contentTable
	case key < partitionData:
		return partitionData
	case !inTable(key):
		return ""
	}
	if blocked := key[:tableSize] + string(rune(driver.Blocked)); tableOf(key) == laneTable && key < blocked {
		return blocked
	}
	return under(key[:tableSize]).To
}

// place orders a delivery within its lane.
func place(delivery driver.Delivery) int64 {
	const highestPriority, sequenceBits = 9, 56
	const priorityBits = 63 - driver.OrderKeyBits
	switch delivery.Lane {
	case driver.Ready:
		return int64(highestPriority-delivery.Priority)<<sequenceBits | delivery.Seq
	case driver.Blocked:
		return int64(delivery.OrderKey)<<priorityBits | int64(highestPriority-delivery.Priority)
	case driver.Delayed, driver.InFlight:
		return micros(delivery.Due)
	default:
		return delivery.Seq
	}
}
