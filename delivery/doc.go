// Package delivery is what a broker does above its store: sessions with
// acknowledgement modes, queues and topics, messages that are not persistent,
// flow control, and recovery of a topic's recent past.
//
// A [Broker] wraps a store. Each client has a [Session], through which it sends
// and opens a [Consumer] for each [Destination] that it reads. A protocol's
// adapter only translates frames into these calls.
//
// In the source, a send or an acknowledgement becomes a request (request.go). The session's
// pipeline (pipeline.go) holds it to the limits (admit.go) and stores it (write.go). A queue
// (queue.go) hands consumers its messages, from the store (reader.go) and from memory
// (backlog.go). What others publish comes through a feed (feed.go).
// lock.go explains the locking and lists the goroutines.
//
// sharing.go decides which consumer gets a message. Browsers and consumers of dead letters get copies (listing.go).
package delivery
