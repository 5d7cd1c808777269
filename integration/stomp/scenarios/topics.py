"""Live, durable and retroactive subscribers."""

from client import bodies, flagged, outcome
from stage import ALL, DIFFERS, scenario

NAME = {"activemq.subscriptionName": "n"}
RETROACTIVE = {"activemq.retroactive": "true"}


@scenario([["a", "b"], ["a", "b"]])
def each_live_subscriber_gets_what_is_sent_while_it_is_there(s):
    producer = s.connect()
    producer.send(s.topic, "before")
    subscribers = [s.connect().subscribe(s.topic) for _ in range(2)]
    producer.send(s.topic, "a")
    producer.send(s.topic, "b", persistent=False)
    return [sorted(bodies(subscriber.rest(s.topic))) for subscriber in subscribers]


@scenario([])
def a_live_subscriber_leaves_nothing_behind(s):
    subscriber = s.connect().subscribe(s.topic, "client")
    subscriber.send(s.topic, "unacknowledged")
    subscriber.next()
    subscriber.unsubscribe()
    subscriber.send(s.topic, "missed")
    return bodies(subscriber.subscribe(s.topic, id="again").rest(s.topic))


@scenario([("one", "a"), ("two", "a")])
def each_subscription_of_a_connection_gets_its_copy(s):
    client = s.connect().subscribe(s.topic, id="one").subscribe(s.topic, id="two")
    client.send(s.topic, "a")
    return sorted((m.headers["subscription"], m.body.decode()) for m in client.take(2))


@scenario((["queue"], ["topic"]))
def a_topic_and_a_queue_may_share_a_name(s):
    subscriber = s.connect().subscribe(s.topic)
    subscriber.send(s.queue, "queue")
    subscriber.send(s.topic, "topic")
    return bodies(s.left()), bodies(subscriber.rest(s.topic))


@scenario({".*": [".a", ".b"], ".>": ["", ".a", ".a.b", ".b"], ".*.b": [".a.b"]})
def wildcards_match_topics(s):
    got = {}
    for pattern, marked in ((".*", ".a"), (".>", ".a"), (".*.b", ".a.b")):
        subscriber = s.connect().subscribe(s.topic + pattern)
        for suffix in ("", ".a", ".b", ".a.b", "x.a"):
            subscriber.send(s.topic + suffix, "x")
        got[pattern] = sorted(m.headers["destination"].removeprefix(s.topic) for m in subscriber.rest(s.topic + marked))
    return got


@scenario(["a", "b"], ALL)
def a_durable_subscription_keeps_messages_while_offline(s):
    producer = s.connect()
    producer.send(s.topic, "before")
    s.durable().disconnect()
    producer.send(s.topic, "a", "b")
    return flagged(s.durable().rest(s.topic))


@scenario(["a"])
def non_persistent_messages_for_an_offline_durable_subscriber(s):
    s.durable().disconnect()
    s.connect().send(s.topic, "a", persistent=False)
    return bodies(s.durable().rest(s.topic))


@scenario(DIFFERS)
def a_durable_subscription_redelivers(s):
    subscriber = s.durable("client-individual")
    subscriber.send(s.topic, "a", "b")
    subscriber.ack(subscriber.take(2)[0])
    subscriber.disconnect()
    return flagged(s.durable().rest(s.topic))


@scenario([["a"], ["a"], ["a"]])
def a_durable_subscription_is_named_by_client_id_and_name(s):
    names = [{"owner": "x", "name": "n"}, {"owner": "x", "name": "m"}, {"owner": "y", "name": "n"}]
    for name in names:
        s.durable(**name).disconnect()
    s.connect().send(s.topic, "a")
    got = []
    for name in names:
        subscriber = s.durable(**name)
        got.append(bodies(subscriber.take(1)))
        subscriber.disconnect()
    return got


@scenario([".a", ".b.c"])
def a_durable_subscription_takes_a_wildcard(s):
    s.durable(topic=s.topic + ".>").disconnect()
    producer = s.connect()
    for suffix in (".a", ".b.c"):
        producer.send(s.topic + suffix, "x")
    return sorted(m.headers["destination"].removeprefix(s.topic) for m in s.durable(topic=s.topic + ".>").take(2))


@scenario(DIFFERS)
def a_durable_subscription_given_another_topic(s):
    s.durable().disconnect()
    s.connect().send(s.topic, "kept for the old topic")
    return outcome(s.durable, topic=s.topic + "_new")


@scenario(["a"])
def unsubscribing_by_id_only_detaches(s):
    subscriber = s.durable()
    subscriber.unsubscribe()
    subscriber.send(s.topic, "a")
    return bodies(subscriber.subscribe(s.topic, headers=NAME).rest(s.topic))


@scenario([])
def unsubscribing_by_name_deletes(s):
    subscriber = s.durable()
    subscriber.unsubscribe()
    subscriber.send(s.topic, "before")
    subscriber.unsubscribe(headers=NAME)
    subscriber.send(s.topic, "after")
    return bodies(subscriber.subscribe(s.topic, headers=NAME).rest(s.topic))


@scenario("ERROR")
def an_attached_subscription_cannot_be_deleted(s):
    return outcome(s.durable().unsubscribe, headers=NAME)


def recovered(s, policy, headers=RETROACTIVE, padding=0):
    """The test gives both brokers a recovery policy for each first segment."""
    topic = f"/topic/{policy}.{s.name}"
    producer = s.connect()
    producer.send(topic, *(body + " " * padding for body in "abcde"), persistent=False)
    subscriber = s.connect().subscribe(topic, headers=headers)
    producer.send(topic, "live", persistent=False)
    return [body.replace(" ", "") for body in flagged(subscriber.rest(topic))]


@scenario(["live"])
def nothing_is_recovered_without_a_policy(s):
    return recovered(s, "none")


@scenario(["live"])
def nothing_is_recovered_unless_asked_for(s):
    return recovered(s, "count", headers=None)


@scenario(["e", "live"])
def the_last_image_is_recovered(s):
    return recovered(s, "last")


@scenario(["c", "d", "e", "live"])
def a_fixed_count_is_recovered(s):
    return recovered(s, "count")


@scenario(["d", "e", "live"])
def a_fixed_size_is_recovered(s):
    return recovered(s, "size", padding=25_000)


@scenario(["a", "b", "c", "d", "e", "live"])
def a_span_of_time_is_recovered(s):
    return recovered(s, "time")
