"""What is refused, and what becomes of the connection."""

from client import Refused, bodies, flagged, outcome
from stage import DIFFERS, scenario


def refusals(s, frames):
    """Sends each frame on a connection of its own, and says which of them get an ERROR."""
    spared = [name for name, frame in frames.items() if outcome(s.connect().frame, *frame) != "ERROR"]
    return {0: "all refused", len(frames): "none refused"}.get(len(spared), f"all refused but {spared}")


def subscribe(destination, headers=None):
    return "SUBSCRIBE", {"id": "s", "destination": destination, **(headers or {})}


def send(destination, headers=None):
    return "SEND", {"destination": destination, **(headers or {})}, "x"


@scenario("all refused")
def wrong_frames_are_refused(s):
    unknown = {"id": "none", "message-id": "none", "subscription": "none"}
    return refusals(s, {
        "an unknown command": ("PUBLISH",),
        "a second CONNECT": ("CONNECT", {"accept-version": s.version}),
        "SEND to nowhere": ("SEND",),
        "SEND in an unknown transaction": send(s.queue, {"transaction": "none"}),
        "SUBSCRIBE without an id": ("SUBSCRIBE", {"destination": s.queue}),
        "SUBSCRIBE to nowhere": ("SUBSCRIBE", {"id": "s"}),
        "a durable subscription to a queue": subscribe(s.queue, {"activemq.subscriptionName": "n"}),
        "UNSUBSCRIBE of an unknown id": ("UNSUBSCRIBE", {"id": "none"}),
        "ACK of an unknown message": ("ACK", unknown),
        "BEGIN without a name": ("BEGIN",),
        "COMMIT of an unknown transaction": ("COMMIT", {"transaction": "none"}),
        "ABORT of an unknown transaction": ("ABORT", {"transaction": "none"}),
    })


@scenario("ERROR")
def a_transaction_is_begun_once(s):
    client = s.connect()
    client.begin("t")
    return outcome(client.begin, "t")


@scenario("ERROR")
def an_unknown_durable_subscription_cannot_be_deleted(s):
    return outcome(s.connect({"client-id": s.name}).unsubscribe, headers={"activemq.subscriptionName": "none"})


@scenario(("ERROR", []))
def nothing_is_accepted_before_connect(s):
    client = s.client()
    client.stomp.transport.start()
    return outcome(client.send, s.queue, "a"), bodies(s.left())


@scenario("ERROR")
def a_malformed_heart_beat_is_refused(s):
    return outcome(s.connect, {"heart-beat": "often"})


@scenario({"receipt-id": "mine", "has a message": True})
def an_error_names_the_receipt(s):
    try:
        s.connect().frame("COMMIT", {"transaction": "none", "receipt": "mine"})
    except Refused as error:
        return {"receipt-id": error.headers.get("receipt-id"), "has a message": bool(error.headers.get("message"))}
    return None


@scenario(DIFFERS)
def a_send_after_an_error(s):
    client = s.connect()
    assert outcome(client.commit, "none") == "ERROR"
    return outcome(client.send, s.queue, "a")


@scenario(DIFFERS)
def a_number_that_is_not_one(s):
    names = ("priority", "expires", "timestamp", "AMQ_SCHEDULED_DELAY")
    return {outcome(s.connect().frame, *send(s.queue, {name: "x"})) for name in names}


@scenario(DIFFERS, versions=["1.2"])
def an_ack_after_unsubscribing(s):
    consumer, (a,) = s.holding("client-individual", "a")
    consumer.unsubscribe()
    return outcome(consumer.ack, a), flagged(s.left())


@scenario(DIFFERS)
def features_that_restante_lacks(s):
    return refusals(s, {
        "selector on a queue": subscribe(s.queue, {"selector": "colour = 'red'"}),
        "consumer priority": subscribe(s.queue, {"activemq.priority": "5"}),
        "advisory topic": subscribe("/topic/ActiveMQ.Advisory.Connection"),
        "composite subscription": subscribe(f"{s.queue}.a,{s.queue}.b"),
        "composite send": send(f"{s.queue}.a,{s.queue}.b"),
        "repeat": send(s.queue, {"AMQ_SCHEDULED_PERIOD": "3600000", "AMQ_SCHEDULED_REPEAT": "1"}),
        "cron": send(s.queue, {"AMQ_SCHEDULED_CRON": "0 0 1 1 *"}),
        "transformation": subscribe(s.queue, {"transformation": "jms-map-json"}),
        "retained message": send(s.topic, {"ActiveMQ.Retain": "true"}),
    })


@scenario(DIFFERS)
def likely_mistakes(s):
    return refusals(s, {
        "an unknown ack mode": subscribe(s.queue, {"ack": "manual"}),
        "a malformed prefetch": subscribe(s.queue, {"activemq.prefetchSize": "x"}),
        "a durable subscription without a client-id": subscribe(s.topic, {"activemq.subscriptionName": "n"}),
        "a misspelt kind of destination": send("/topics/" + s.name),
        "noLocal on a queue": subscribe(s.queue, {"activemq.noLocal": "true"}),
        "a send to a wildcard": send(s.queue + ".*"),
    })


@scenario(DIFFERS)
def a_subscription_id_used_twice(s):
    return outcome(s.connect().subscribe(s.queue).subscribe, s.topic)
