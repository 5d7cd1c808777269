"""Request and reply, through temporary queues and topics."""

from client import bodies, outcome
from stage import ALL, DIFFERS, scenario


def ask(s, reply_to):
    """Returns a client that awaits a reply, the one that has its request, and where that one is to answer."""
    asker, answerer = s.connect().subscribe(reply_to), s.connect().subscribe(s.queue)
    asker.send(s.queue, "request", headers={"reply-to": reply_to})
    return asker, answerer, answerer.next().headers["reply-to"]


def round_trip(s, kind):
    asker, answerer, address = ask(s, f"/temp-{kind}/replies")
    answerer.send(address, "reply")
    reply = asker.next()
    return address.split("/")[1], reply.headers["destination"], reply.body


@scenario(("remote-temp-queue", "/temp-queue/replies", b"reply"), ALL)
def a_reply_comes_through_a_temporary_queue(s):
    return round_trip(s, "queue")


@scenario(("remote-temp-topic", "/temp-topic/replies", b"reply"))
def a_reply_comes_through_a_temporary_topic(s):
    return round_trip(s, "topic")


@scenario([["first"], ["second"]])
def each_connection_has_temporary_names_of_its_own(s):
    clients = {name: s.connect().subscribe("/temp-queue/same") for name in ("first", "second")}
    for name, client in clients.items():
        client.send("/temp-queue/same", name)
    return [bodies(client.rest("/temp-queue/same")) for client in clients.values()]


@scenario(DIFFERS)
def subscribing_to_anothers_temporary_queue(s):
    _, answerer, address = ask(s, "/temp-queue/replies")
    return outcome(answerer.subscribe, address, id="other")


@scenario(DIFFERS)
def a_reply_to_a_client_that_has_left(s):
    asker, answerer, address = ask(s, "/temp-queue/replies")
    asker.disconnect()
    return outcome(answerer.send, address, "late")
