"""Connecting, leaving and heart-beats."""

import time

from client import PATIENCE, bodies, outcome
from stage import ALL, scenario


@scenario({"version": True, "heart-beat": "0,0", "session": True, "server": True}, ALL)
def connected_describes_the_session(s):
    got = s.connect().connected
    return {
        "version": got["version"] == s.version,
        "heart-beat": got["heart-beat"],
        "session": bool(got["session"]),
        "server": bool(got["server"]),
    }


@scenario("ok")
def connect_is_the_same_as_stomp(s):
    return outcome(s.client().connect, with_connect_command=True)


def offer(s, versions):
    client = s.client()
    client.stomp.version = versions
    return client.connect()


@scenario(["1.2", "1.1", "ERROR"], versions=["1.2"])
def the_highest_common_version_is_chosen(s):
    return [offer(s, v).connected["version"] for v in ("1.0,1.1,1.2", "1.0,1.1")] + [outcome(offer, s, "2.0")]


@scenario(["ERROR", "ok", "ok"])
def a_client_id_has_one_connection_at_a_time(s):
    identity = {"client-id": s.name}
    first = s.connect(identity)
    return [outcome(s.connect, identity), outcome(first.disconnect), outcome(s.connect, identity)]


@scenario(["0", "1", "2", "3", "4"])
def the_receipt_of_disconnect_covers_the_sends_before_it(s):
    producer = s.connect()
    for n in range(5):
        producer.stomp.send(s.queue, str(n), persistent="true")
    producer.disconnect()
    return bodies(s.left())


@scenario("ok")
def a_receipt_id_is_any_text(s):
    return outcome(s.connect().frame, "SEND", {"destination": s.queue, "receipt": "a:b \\ é"})


@scenario("1000,0")
def the_broker_sends_heart_beats(s):
    client = s.connect({"heart-beat": "0,1000"})
    client.wait("two heart-beats", lambda: client.heartbeats >= 2)
    return client.connected["heart-beat"]


@scenario({"agreed": "0,1000", "silent is closed": True, "beating": "ok"})
def only_a_client_that_misses_its_heart_beats_is_dropped(s):
    beating, silent = (s.connect({"heart-beat": "1000,0"}) for _ in range(2))
    deadline = time.monotonic() + PATIENCE
    while not silent.closed and time.monotonic() < deadline:
        beating.stomp.transport.send(b"\n")
        time.sleep(0.1)
    return {
        "agreed": silent.connected["heart-beat"],
        "silent is closed": silent.closed,
        "beating": outcome(beating.send, s.queue, "alive"),
    }
