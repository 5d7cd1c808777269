package mochi

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage"
)

// reclaimGrace is how long memory stays reserved for released messages. They may have expired, and never come again.
const reclaimGrace = 5 * time.Second

var (
	errDenied         = errors.New("the client may not read its topic")
	errEarlierSession = errors.New("it was queued for an earlier session with this client ID")
)

// sessionConn is the connection of a persistent session. It sends the session's
// queue to the client, and runs its QoS 1 and 2 exchanges in mochi's place.
type sessionConn struct {
	*connection
	session *session
	resumed bool
	window  *window
	// inbound has the checksums of the stored QoS 2 messages that await the client's PUBREL. The session's lock guards it.
	inbound map[uint16]checksum
	// consumers hold the leases of the messages in the window.
	consumers []*storage.Consumer

	// stop is nil until start. stopped is closed when run has returned.
	stop    context.CancelFunc
	stopped chan struct{}
}

func (h *hook) newSessionConn(s *session, c *connection, resumed bool) *sessionConn {
	size := h.window
	if receiveMaximum := int(c.client.Properties.Props.ReceiveMaximum); receiveMaximum > 0 {
		size = min(size, receiveMaximum)
	}
	return &sessionConn{connection: c, session: s, resumed: resumed, window: newWindow(size), inbound: map[uint16]checksum{}}
}

// resume restores the exchanges that earlier connections left unfinished, in this process or a crashed one.
func (sc *sessionConn) resume() error {
	h, s := sc.hook, sc.session
	if _, err := h.store.Recall(h.ctx, s.queue); err != nil {
		return err
	}
	for messageID, packetID := range s.unacknowledged {
		sc.window.restore(packetID, messageID, 1)
	}
	err := eachRecord(h.store.Get(h.ctx, exchangeRecords, storage.WithTopic(s.name)), func(_ storage.Record, record exchangeRecord) error {
		if record.Inbound {
			sc.inbound[record.PacketID] = record.Checksum
		} else {
			sc.window.restore(record.PacketID, record.MessageID, 2)
		}
		return nil
	})
	sc.window.restoreLost(s.openOutbound)
	return err
}

func (sc *sessionConn) start() {
	ctx, stop := context.WithCancel(sc.hook.ctx)
	sc.stop, sc.stopped = stop, make(chan struct{})
	go sc.run(ctx)
}

// detach stops the session's connection. It returns once that has stored the client's acknowledgements and released the other messages.
func (s *session) detach() {
	sc := s.conn.Swap(nil)
	if sc == nil || sc.stop == nil {
		return
	}
	sc.stop()
	defer stopSoon(sc.client, packets.ErrSessionTakenOver)()
	<-sc.stopped
	s.unacknowledged, s.openOutbound = sc.window.unacknowledged(), sc.window.openQoS2()
}

// run sends the queue on a second goroutine and stores acknowledgements on this one, until ctx ends.
func (sc *sessionConn) run(ctx context.Context) {
	defer close(sc.stopped)
	var sender sync.WaitGroup
	sender.Go(func() {
		if err := sc.sendQueue(ctx); ctx.Err() == nil {
			sc.fail(err)
		}
	})
	for last := false; !last; {
		if !async.Wait(ctx, sc.window.acked) {
			sender.Wait()
			last = true
		}
		if err := sc.settle(); err != nil {
			sc.fail(err)
			<-ctx.Done()
			sender.Wait()
			break
		}
	}
	for _, consumer := range sc.consumers {
		if err := consumer.Close(); err != nil {
			sc.hook.Log.Warn("cannot release a session's messages; its next connection will", "client", sc.client.ID, "error", err)
		}
	}
}

// settle stores the client's acknowledgements so far in one batch, and then sends the PUBRELs.
func (sc *sessionConn) settle() error {
	acks := sc.window.takeAcks()
	var batch storage.Batch
	var deliveries []*storage.Delivery
	for _, a := range acks {
		if a.delivery != nil {
			deliveries = append(deliveries, a.delivery)
		}
		record := exchangeRecord{PacketID: a.packetID}
		if a.pubrel {
			sc.session.setExchange(&batch, record)
		} else if a.qos == 2 {
			batch.Remove(exchangeRecords, record.id(sc.session.name))
		}
	}
	if err := sc.acknowledge(batch, deliveries); err != nil {
		return err
	}
	for _, packetID := range sc.window.settled(acks) {
		sc.sendPacket(controlPacket(packets.Pubrel, packetID))
	}
	return nil
}

// acknowledge commits acknowledgements together with a batch of records. It leaves out
// the messages that have been deleted meanwhile, which are no reason to drop the client.
func (sc *sessionConn) acknowledge(records storage.Batch, deliveries []*storage.Delivery) error {
	for {
		batch, count := records, len(deliveries)
		batch.Ack(deliveries...)
		err := sc.hook.apply(&batch)
		if !errors.Is(err, storage.ErrLeaseLost) {
			return err
		}
		deliveries = slices.DeleteFunc(deliveries, func(d *storage.Delivery) bool { return sc.isGone(d.ID) })
		if len(deliveries) == count {
			return err
		}
	}
}

// reject makes a dead letter of a message, unless it has been deleted.
func (sc *sessionConn) reject(d *storage.Delivery, reason string) error {
	if err := d.Reject(sc.hook.ctx, reason); !errors.Is(err, storage.ErrLeaseLost) || !sc.isGone(d.ID) {
		return err
	}
	return nil
}

// isGone reports whether the session's queue certainly will not hand out a message again.
func (sc *sessionConn) isGone(messageID string) bool {
	entry, err := sc.hook.store.Find(sc.hook.ctx, sc.session.queue, messageID)
	return errors.Is(err, storage.ErrNotFound) || err == nil && entry.State == storage.Dead
}

// sendQueue runs until it fails or ctx ends.
func (sc *sessionConn) sendQueue(ctx context.Context) error {
	for _, packetID := range sc.window.restoredAt(awaitingPubcomp) {
		sc.sendPacket(controlPacket(packets.Pubrel, packetID))
	}
	// A message that an earlier connection left in flight may have gone since. If it does
	// not come, it may also just be held back, as by a pause, and must then keep its packet ID.
	if len(sc.window.restoredAt(awaitingResend)) > 0 {
		if err := sc.consume(ctx, storage.Wait(0)); !errors.Is(err, storage.ErrEmpty) {
			return err
		}
		sc.window.abandonResends(slices.DeleteFunc(sc.window.awaitedMessages(), func(id string) bool { return !sc.isGone(id) }))
	}
	return sc.consume(ctx)
}

func (sc *sessionConn) consume(ctx context.Context, options ...storage.ReceiveOption) error {
	consumer, err := sc.hook.store.Consumer(sc.session.queue, append(options, storage.Max(sc.hook.window), storage.Forward())...)
	if err != nil {
		return err
	}
	sc.consumers = append(sc.consumers, consumer)
	for {
		room, err := sc.window.awaitRoom(ctx)
		if err != nil {
			return err
		}
		if err := sc.sendNext(ctx, consumer, room); err != nil {
			return err
		}
	}
}

// sendNext sends up to limit messages. Their size is known only once they have been
// read. So if there is no memory for them, they are released and read again when there is.
func (sc *sessionConn) sendNext(ctx context.Context, consumer *storage.Consumer, limit int) error {
	deliveries, err := consumer.NextBatch(ctx, limit)
	if err != nil {
		return err
	}
	room := reservation{connection: sc.connection}
	defer room.release()
	lacking := room.share(deliveries, false)
	if lacking == 0 {
		return sc.send(deliveries)
	}
	limit = len(deliveries)
	for _, d := range deliveries {
		d.Message = storage.Message{ID: d.ID}
	}
	if err := errors.Join(storage.Internal(private.Key{}).ReleasePrefetched(ctx, consumer), sc.hook.store.Release(ctx, deliveries...)); err != nil {
		return err
	}
	if err := room.await(ctx, lacking); err != nil {
		return err
	}
	timer := time.AfterFunc(reclaimGrace, room.releaseSpare)
	deliveries, err = consumer.NextBatch(ctx, limit)
	timer.Stop()
	if err != nil {
		return err
	}
	room.share(deliveries, true)
	return sc.send(deliveries)
}

// outgoing is a delivery as a PUBLISH.
type outgoing struct {
	packets.Packet
	delivery *storage.Delivery
}

// send stores the packet IDs of QoS 2 messages, writes the messages, and then acknowledges those of QoS 0 in the store.
func (sc *sessionConn) send(deliveries []*storage.Delivery) error {
	var before storage.Batch
	publishes := make([]outgoing, 0, len(deliveries))
	for _, d := range deliveries {
		pk, err := decodeMessage(d.Message)
		if sc.session.beganAfter(d.Message) {
			err = errEarlierSession
		}
		if err == nil && !sc.hook.hooks.OnACLCheck(sc.client, pk.TopicName, false) {
			if passed, err := sc.passOnDenied(d); err != nil {
				return err
			} else if passed {
				continue
			}
			err = errDenied
		}
		if d.Headers[identifyHeader] != "" {
			pk.Properties.SubscriptionIdentifier = identifiersFor(sc.client, pk.TopicName)
		}
		d.Message = storage.Message{ID: d.ID} // the window keeps no bodies
		switch {
		case err != nil:
			if err := sc.reject(d, err.Error()); err != nil {
				return err
			}
		case pk.FixedHeader.Qos == 0 || sc.window.add(d, &pk):
			publishes = append(publishes, outgoing{pk, d})
			if pk.FixedHeader.Qos == 2 {
				// A resend must use the same packet ID, or the client would take it for a new message.
				sc.session.setExchange(&before, exchangeRecord{PacketID: pk.PacketID, MessageID: d.ID})
			}
		}
	}
	if err := sc.hook.apply(&before); err != nil {
		return err
	}
	sc.window.markStored(publishes)
	w := writer{connection: sc.connection}
	var finished []*storage.Delivery
	for i := range publishes {
		o := &publishes[i]
		err := w.add(o.Packet)
		if errors.Is(err, packets.ErrPacketTooLarge) {
			err = sc.rejectTooLarge(o)
		} else if o.FixedHeader.Qos == 0 {
			finished = append(finished, o.delivery)
		}
		if err != nil {
			return err
		}
	}
	if err := w.flush(); err != nil {
		return err
	}
	return sc.acknowledge(storage.Batch{}, finished)
}

func (sc *sessionConn) rejectTooLarge(o *outgoing) error {
	err := sc.reject(o.delivery, "it is larger than the client's Maximum Packet Size")
	if err == nil {
		sc.window.cancel(o.PacketID)
	}
	return err
}
