"""What a MESSAGE frame carries."""

import time

from client import bodies
from stage import ALL, DIFFERS, scenario

KINDS = ({"persistent": "false"}, {"persistent": "true"})


def echo(s, headers, body="x", ack="auto"):
    """Returns the message that a SEND with just these headers becomes."""
    client = s.connect().subscribe(s.queue, ack)
    client.frame("SEND", {"destination": s.queue, **headers}, body)
    message = client.next()
    if ack != "auto":
        client.ack(message)
    client.disconnect()
    return message


def changed(s, headers):
    """Returns the headers that did not arrive as sent, whether persistent or not."""
    arrivals = [echo(s, {**headers, **more}).headers for more in KINDS]
    return {name: got.get(name) for got in arrivals for name in headers if got.get(name) != headers[name]}


@scenario({"destination": True, "expires": "0", "message-id": True, "priority": "4", "subscription": "s", "timestamp": True})
def a_plain_message_has_just_these_headers(s):
    got = echo(s, {"persistent": "false"}).headers
    got["destination"] = got["destination"] == s.queue
    got["message-id"] = bool(got["message-id"])
    got["timestamp"] = abs(int(got["timestamp"]) / 1000 - time.time()) < 60
    return dict(sorted(got.items()))


@scenario(["true", None, None])
def true_is_persistent_and_false_is_not(s):
    return [echo(s, {"persistent": value}).headers.get("persistent") for value in ("true", "false", "FALSE")]


@scenario(DIFFERS)
def persistence_when_the_header_is_absent_or_unclear(s):
    return [echo(s, headers).headers.get("persistent") for headers in ({}, {"persistent": "TRUE"}, {"persistent": "1"})]


@scenario(True, ALL)
def only_version_1_2_has_the_ack_header(s):
    return ("ack" in echo(s, {}, ack="client").headers) == (s.version == "1.2")


@scenario({}, ALL)
def the_standard_headers_arrive(s):
    return changed(s, {
        "correlation-id": "c-1", "reply-to": "/topic/replies", "type": "order", "content-type": "application/json",
        "priority": "7", "expires": "4102444800123",
    })


@scenario(DIFFERS)
def a_message_names_its_group(s):
    return echo(s, {"JMSXGroupID": "g"}).headers.get("JMSXGroupID")


@scenario({})
def the_senders_timestamp_arrives(s):
    return changed(s, {"timestamp": "1700000000123"})


@scenario({})
def properties_arrive_exactly(s):
    return changed(s, {"escaped": "a:b\nc\\d\\n", "empty": "", "spaces": " a b ", "Größe": "日本語", "Case": "1", "case": "2"})


@scenario({}, versions=["1.2"])
def a_carriage_return_is_escaped(s):
    return changed(s, {"lines": "a\r\nb\r"})


@scenario({"a:b": "first"})
def the_first_of_a_repeated_header_counts(s):
    client = s.connect().subscribe(s.queue)
    client.stomp.transport.send(f"SEND\ndestination:{s.queue}\na\\cb:first\na\\cb:second\n\n\0".encode())
    return {"a:b": client.next().headers.get("a:b")}


@scenario([])
def a_sender_cannot_set_the_brokers_headers(s):
    forged = {"message-id": "forged", "subscription": "forged", "redelivered": "true", "JMSXUserID": "forged", "receipt": "forged"}
    got = echo(s, forged).headers
    return [name for name in forged if got.get(name) == forged[name]]


@scenario(["0", "9"])
def priority_is_clamped(s):
    return [echo(s, {"priority": value}).headers["priority"] for value in ("-1", "12")]


@scenario([None, "2", None, "2"])
def content_length_tells_bytes_from_text(s):
    kinds = [{**length, **more} for more in KINDS for length in ({}, {"content-length": 2})]
    return [echo(s, headers, "hi").headers.get("content-length") for headers in kinds]


@scenario([True] * 6, ALL)
def a_body_is_any_bytes(s):
    contents = [b"", b"\0\n\n\0", bytes(range(256)) * 400]
    return [
        echo(s, {"content-length": len(body), "persistent": persistent}, body).body == body
        for body in contents
        for persistent in ("true", "false")
    ]


@scenario(["Grüße\n日本語"])
def a_text_body_is_utf_8(s):
    return bodies([echo(s, {"persistent": "true"}, "Grüße\n日本語")])
