"""Who gets what: sharing, groups, exclusive consumers, browsers, selectors, noLocal and virtual topics."""

from client import bodies, flagged, outcome
from stage import DIFFERS, scenario


@scenario([50] * 4, versions=["1.2"])
def idle_consumers_share_a_burst_evenly(s):
    consumers = [s.connect().subscribe(s.queue, "client") for _ in range(4)]
    producer = s.connect()
    for n in range(200):
        producer.stomp.send(s.queue, str(n), persistent="true")
    producer.disconnect()
    return [len(c.take(50)) for c in consumers]


@scenario(DIFFERS)
def a_group_with_a_message_unacknowledged(s):
    client = s.connect()
    for body in ("a1", "a2", "b1"):
        client.send(s.queue, body, JMSXGroupID=body[0])
    return bodies(client.subscribe(s.queue, "client-individual").rest(s.queue))


@scenario({"first": ["a", "b", "c"], "then the next": ["a*", "b*", "c*"]})
def an_exclusive_consumer_gets_everything_until_it_leaves(s):
    s.connect().subscribe(s.queue, "client")
    first, second = (s.connect().subscribe(s.queue, "client", {"activemq.exclusive": "true"}) for _ in range(2))
    first.send(s.queue, "a", "b", "c")
    got = flagged(first.take(3))
    first.disconnect()
    return {"first": got, "then the next": flagged(second.take(3))}


@scenario({"seen": [("a", None), ("b", None), ("", "end")], "left": ["a", "b"]})
def a_browser_consumes_nothing(s):
    client = s.connect()
    client.send(s.queue, "a", "b")
    seen = client.subscribe(s.queue, headers={"browser": "true"}).take(3)
    client.unsubscribe()
    return {"seen": [(m.body.decode(), m.headers.get("browser")) for m in seen], "left": flagged(s.left())}


@scenario(("end", True))
def a_browser_of_an_empty_queue_is_told_the_end(s):
    got = s.connect().subscribe(s.queue, "client", {"browser": "true"}).next().headers
    return got["browser"], got["destination"] == s.queue


SELECTOR = {"selector": "colour = 'red' AND size > 9 OR JMSPriority = 0"}  # markers have that priority


def send_colours(s, persistent=True):
    producer = s.connect()
    for colour, size in (("red", 10), ("red", 9), ("blue", 10)):
        producer.send(s.topic, f"{colour} {size}", colour=colour, size=size, persistent=persistent)
    producer.send(s.topic, "plain", persistent=persistent)


@scenario(["red 10", "red 10"])
def a_selector_filters_a_live_subscription(s):
    subscriber = s.connect().subscribe(s.topic, headers=SELECTOR)
    send_colours(s)
    send_colours(s, persistent=False)
    return bodies(subscriber.rest(s.topic))


@scenario(["red 10"])
def a_selector_filters_a_durable_subscription_while_offline(s):
    def attach():
        return s.connect({"client-id": s.name}).subscribe(s.topic, headers={**SELECTOR, "activemq.subscriptionName": "n"})

    attach().disconnect()
    send_colours(s)
    return bodies(attach().rest(s.topic))


@scenario("ERROR")
def a_malformed_selector_is_refused(s):
    return outcome(s.connect().subscribe, s.topic, headers={"selector": "colour = = 'red'"})


@scenario(["other's"])
def no_local_skips_the_connections_own_messages(s):
    client = s.connect().subscribe(s.topic, headers={"activemq.noLocal": "true"})
    client.send(s.topic, "own")
    s.connect().send(s.topic, "other's")
    return bodies(client.take(1))


@scenario([["a", "b"], ["a", "b"]])
def each_queue_of_a_virtual_topic_keeps_a_copy(s):
    topic = f"VirtualTopic.{s.name}"
    queues = [f"/queue/Consumer.{group}.{topic}" for group in ("A", "B")]
    for queue in queues:
        s.connect().subscribe(queue).disconnect()
    s.connect().send("/topic/" + topic, "a", "b")
    return [bodies(s.connect().subscribe(queue).rest(queue)) for queue in queues]
