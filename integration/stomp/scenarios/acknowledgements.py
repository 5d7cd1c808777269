"""The three ack modes, redelivery and NACK."""

from client import bodies, flagged, outcome
from stage import ALL, scenario


@scenario([], ALL)
def auto_needs_no_ack(s):
    consumer, _ = s.holding("auto", "a", "b")
    consumer.disconnect()
    return flagged(s.left())


@scenario(["c*"], ALL)
def client_acknowledges_all_up_to_a_message(s):
    consumer, (_, b, _) = s.holding("client", "a", "b", "c")
    consumer.ack(b)
    consumer.disconnect()
    return flagged(s.left())


@scenario(["a*", "c*"], ALL)
def client_individual_acknowledges_one_message(s):
    consumer, (_, b, _) = s.holding("client-individual", "a", "b", "c")
    consumer.ack(b)
    consumer.disconnect()
    return flagged(s.left())


@scenario(["a*"], ALL)
def a_cumulative_ack_stays_within_its_subscription(s):
    consumer, _ = s.holding("client", "a")
    other = s.queue + "_other"
    consumer.send(other, "b")
    consumer.ack(consumer.subscribe(other, "client", id="other").next())
    consumer.disconnect()
    return flagged(s.left())


@scenario({"first": ["a", "b"], "again": ["a*", "b*"], "same IDs": True})
def a_dropped_connection_has_its_messages_redelivered(s):
    consumer, first = s.holding("client-individual", "a", "b")
    consumer.drop()
    again = s.left(at_least=2)
    first_ids, ids = ([m.headers["message-id"] for m in messages] for messages in (first, again))
    return {"first": flagged(first), "again": flagged(again), "same IDs": first_ids == ids}


@scenario(["a*", "b*"])
def non_persistent_messages_are_redelivered_too(s):
    consumer = s.connect()
    consumer.send(s.queue, "a", "b", persistent=False)
    consumer.subscribe(s.queue, "client").take(2)
    consumer.disconnect()
    return flagged(s.left())


@scenario(["a*", "b*"], ALL)
def unsubscribing_gives_back_what_is_unacknowledged(s):
    consumer, _ = s.holding("client", "a", "b")
    consumer.unsubscribe()
    return flagged(s.left())


@scenario(["a*"])
def redelivery_has_no_limit(s):
    s.connect().send(s.queue, "a")
    for _ in range(9):
        consumer = s.connect().subscribe(s.queue, "client")
        consumer.next()
        consumer.disconnect()
    return flagged(s.left())


@scenario(["ok", "ERROR"])
def a_message_is_acknowledged_once(s):
    consumer, (a,) = s.holding("client-individual", "a")
    return [outcome(consumer.ack, a), outcome(consumer.ack, a)]


@scenario(["a*", "c*"])
def nack_removes_one_message_for_good(s):
    consumer, (_, b, _) = s.holding("client-individual", "a", "b", "c")
    consumer.nack(b)
    consumer.disconnect()
    return flagged(s.left())


@scenario(["a*", "c*"])
def nack_is_not_cumulative(s):
    consumer, (_, b, _) = s.holding("client", "a", "b", "c")
    consumer.nack(b)
    consumer.disconnect()
    return flagged(s.left())


@scenario({"destination": "/queue/ActiveMQ.DLQ", "from its queue": True, "same ID": True}, versions=["1.2"])
def nack_sends_a_message_to_the_dead_letter_queue(s):
    consumer, (message,) = s.holding("client-individual", s.name)
    consumer.nack(message)
    dead = consumer.subscribe("/queue/ActiveMQ.DLQ", id="dead").next()
    while bodies([dead]) != [s.name]:
        dead = consumer.next()
    return {
        "destination": dead.headers["destination"],
        "from its queue": dead.headers["original-destination"] == s.queue,
        "same ID": dead.headers["message-id"] == message.headers["message-id"],
    }
