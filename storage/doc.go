// Package storage keeps accepted messages in a database until they are
// acknowledged. [Open] gives a [Store] on any engine.
//
//   - Queues: [Store.Send], and [Store.Work] to run a handler for each message. One that is
//     not acknowledged is delivered again, until it expires or its queue's [Policy] makes it a dead letter.
//   - A loop of one's own: [Store.Consume] or [Store.Receive], then [Delivery.Ack].
//   - Order: of a queue's messages with one [Message.Key], one at a time is out.
//   - Control: [Store.Find], [Store.Cancel] and [Store.Reschedule] for a message;
//     [Store.Pause] and [Store.DeleteQueue] for a queue.
//   - Topics: [Store.Subscribe] a queue to a pattern, then [Store.Publish].
//   - Records, for a broker that dispatches by itself: [Store.Set], [Store.Get].
//   - Together: a [Batch] is atomic, and an [Outbox] joins the caller's transaction.
//   - One active broker with standbys: [Store.Lock].
//
// A write that returns nil is durable. Delivery is at least once, so handlers
// must bear seeing a message twice.
//
// For readers of the source, the path of a message is:
//
//  1. [Store.Send] (send.go) makes a [Batch] of one, which batch.go validates and encodes.
//  2. Package internal/committer joins it with other callers' batches, and with a claim
//     for each queue that has receivers. Store.apply (call.go) gives that commit to the driver.
//  3. The driver stores the message and its delivery, and leases the heads of the claimed queues.
//  4. [Store.Receive] (receive.go) decodes what was leased. A [Consumer] does so ahead
//     of need (prefetch.go), and renews the leases (leases.go). [Store.Work] (work.go) runs handlers on one.
//  5. [Delivery.Ack] (settle.go) joins a later commit, which deletes the delivery and its message.
package storage
