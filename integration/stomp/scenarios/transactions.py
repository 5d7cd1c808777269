"""BEGIN, COMMIT and ABORT."""

from client import bodies, flagged, outcome
from stage import ALL, scenario


@scenario({"before": [], "after": ["a", "b"], "topic": ["c"]})
def sends_appear_at_the_commit(s):
    producer, consumer, subscriber = s.connect(), s.connect().subscribe(s.queue), s.connect().subscribe(s.topic)
    producer.begin("t")
    producer.send(s.queue, "a", "b", transaction="t")
    producer.send(s.topic, "c", transaction="t", persistent=False)
    before = consumer.rest(s.queue) + subscriber.rest(s.topic)
    producer.commit("t")
    return {"before": bodies(before), "after": bodies(consumer.rest(s.queue)), "topic": bodies(subscriber.rest(s.topic))}


@scenario(["outside", "kept"])
def transactions_of_one_connection_end_apart(s):
    producer = s.connect()
    for name in ("kept", "aborted", "left open"):
        producer.begin(name)
        producer.send(s.queue, name, transaction=name)
    producer.send(s.queue, "outside")
    producer.abort("aborted")
    producer.commit("kept")
    producer.disconnect()
    return bodies(s.left())


@scenario(["second"])
def a_transaction_name_can_be_used_again(s):
    producer = s.connect()
    for body, end in (("first", producer.abort), ("second", producer.commit)):
        producer.begin("t")
        producer.send(s.queue, body, transaction="t")
        end("t")
    return bodies(s.left())


def answer(s, end):
    """Acknowledges a request and sends its reply in one transaction."""
    worker, (request, _) = s.holding("client-individual", "request", "other")
    replies = s.queue + "_replies"
    worker.begin("t")
    worker.ack(request, "t")
    worker.send(replies, "reply", transaction="t")
    end(worker)
    worker.disconnect()
    return flagged(s.left()), bodies(s.connect().subscribe(replies).rest(replies))


@scenario((["other*"], ["reply"]), ALL)
def an_ack_and_a_send_commit_together(s):
    return answer(s, lambda worker: worker.commit("t"))


@scenario((["request*", "other*"], []))
def an_ack_and_a_send_abort_together(s):
    return answer(s, lambda worker: worker.abort("t"))


@scenario((["request*", "other*"], []))
def disconnecting_aborts(s):
    return answer(s, lambda worker: None)


@scenario(["c*"])
def a_cumulative_ack_commits(s):
    consumer, (_, b, _) = s.holding("client", "a", "b", "c")
    consumer.begin("t")
    consumer.ack(b, "t")
    consumer.commit("t")
    consumer.disconnect()
    return flagged(s.left())


@scenario({"redelivered": [], "second ack": "ok", "left": []})
def abort_leaves_a_message_with_its_consumer(s):
    consumer, (a,) = s.holding("client-individual", "a")
    consumer.begin("t")
    consumer.ack(a, "t")
    consumer.abort("t")
    redelivered, second = bodies(consumer.rest(s.queue)), outcome(consumer.ack, a)
    consumer.disconnect()
    return {"redelivered": redelivered, "second ack": second, "left": [b for b in bodies(s.left(2)) if b != "marker"]}


@scenario(("ERROR", ["a*"]))
def nack_cannot_be_in_a_transaction(s):
    consumer, (a,) = s.holding("client-individual", "a")
    consumer.begin("t")
    refusal = outcome(consumer.nack, a, "t")
    consumer.drop()
    return refusal, flagged(s.left(at_least=1))
