// Package storage keeps accepted messages in a database until they are
// acknowledged. [Open] gives a [Store] on any engine.
//
//   - Queues: [Store.Send], then [Store.Consume] or [Store.Receive], then
//     [Delivery.Ack]. A message that is not acknowledged is delivered again,
//     until it expires or its queue's [Policy] makes it a dead letter.
//   - Topics: [Store.Subscribe] a queue to a pattern, then [Store.Publish].
//   - Records, for a broker that dispatches by itself: [Store.Set], [Store.Get].
//   - Together: a [Batch] is atomic, and an [Outbox] joins the caller's transaction.
//   - One active broker with standbys: [Store.Lock].
//
// A write that returns nil is durable. Delivery is at least once, so handlers
// must bear seeing a message twice.
package storage
