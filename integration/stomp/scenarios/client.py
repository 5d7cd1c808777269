"""A python3-stomp connection whose calls wait for the broker's answer."""

import itertools
import socket
import threading

import stomp

PATIENCE = 20  # seconds before a wait counts as stuck
CONNECTIONS = {"1.0": stomp.Connection10, "1.1": stomp.Connection11, "1.2": stomp.Connection12}


class Refused(Exception):
    """The broker answered with an ERROR frame."""

    def __init__(self, frame):
        super().__init__(frame.headers.get("message"))
        self.headers = frame.headers


class Closed(Exception):
    """The broker closed the connection instead of answering."""


def outcome(call, *args, **keywords):
    """Names the answer to a call: "ok", "ERROR" or "closed"."""
    try:
        call(*args, **keywords)
    except Refused:
        return "ERROR"
    except (Closed, OSError, stomp.exception.NotConnectedException):
        return "closed"
    return "ok"


def bodies(messages):
    return [m.body.decode() for m in messages]


def flagged(messages):
    """The bodies, with a star after each that was redelivered."""
    return [m.body.decode() + {None: "", "true": "*"}[m.headers.get("redelivered")] for m in messages]


class Client(stomp.ConnectionListener):
    def __init__(self, address, version):
        self.version = version
        self.connected = None  # the headers of CONNECTED
        self.closed = False
        self.heartbeats = 0
        self._messages, self._errors, self._receipts = [], [], set()
        self._changed = threading.Condition()
        self._numbers = itertools.count(1)
        self.stomp = CONNECTIONS[version]([address], auto_decode=False, reconnect_attempts_max=1)
        self.stomp.set_listener("client", self)

    def _note(self, change):
        with self._changed:
            change()
            self._changed.notify_all()

    def on_connecting(self, _):
        self.stomp.transport.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def on_connected(self, frame):
        self._note(lambda: setattr(self, "connected", frame.headers))

    def on_disconnected(self):
        self._note(lambda: setattr(self, "closed", True))

    def on_heartbeat(self):
        self._note(lambda: setattr(self, "heartbeats", self.heartbeats + 1))

    def on_message(self, frame):
        self._note(lambda: self._messages.append(frame))

    def on_receipt(self, frame):
        self._note(lambda: self._receipts.add(frame.headers["receipt-id"]))

    def on_error(self, frame):
        self._note(lambda: self._errors.append(frame))

    def wait(self, what, holds):
        """Returns once holds() does, unless an ERROR or the connection's end comes first."""
        with self._changed:
            self._changed.wait_for(lambda: holds() or self._errors or self.closed, PATIENCE)
            if holds():
                return
            if self._errors:
                raise Refused(self._errors.pop(0))
            if self.closed:
                raise Closed(f"while waiting for {what}")
            raise RuntimeError(f"gave up waiting for {what}, holding {[m.body[:20] for m in self._messages]}")

    def connect(self, headers=None, **options):
        self.stomp.connect(headers=headers, **options)
        self.wait("CONNECTED", lambda: self.connected)
        return self

    def _confirmed(self, call, *args, **keywords):
        receipt = f"r{next(self._numbers)}"
        call(*args, receipt=receipt, **keywords)
        self.wait(f"the receipt of {call.__name__}", lambda: receipt in self._receipts)

    def frame(self, command, headers=None, body=""):
        """Sends what the library's own methods would refuse to."""
        headers = {"receipt": f"r{next(self._numbers)}", **(headers or {})}
        self.stomp.send_frame(command, dict(headers), body)
        self.wait(f"the receipt of {command}", lambda: headers["receipt"] in self._receipts)

    def send(self, destination, *contents, headers=None, persistent=True, **more):
        more["persistent"] = "true" if persistent else "false"
        for body in contents:
            self._confirmed(self.stomp.send, destination, body, headers=headers, **more)

    def subscribe(self, destination, ack="auto", headers=None, id="s"):
        self._confirmed(self.stomp.subscribe, destination, id, ack, headers)
        return self

    def unsubscribe(self, id="s", headers=None):
        self._confirmed(self.stomp.unsubscribe, id=id, headers=headers)

    def _naming(self, message):
        if self.version == "1.0":
            return [message.headers["message-id"]]
        if self.version == "1.2":
            return [message.headers["ack"]]
        return [message.headers["message-id"], message.headers["subscription"]]

    def ack(self, message, transaction=None):
        self._confirmed(self.stomp.ack, *self._naming(message), transaction=transaction)

    def nack(self, message, transaction=None):
        self._confirmed(self.stomp.nack, *self._naming(message), transaction=transaction)

    def begin(self, transaction):
        self._confirmed(self.stomp.begin, transaction)

    def commit(self, transaction):
        self._confirmed(self.stomp.commit, transaction)

    def abort(self, transaction):
        self._confirmed(self.stomp.abort, transaction)

    def disconnect(self):
        """Returns once the broker has confirmed, and closed the connection."""
        self.frame("DISCONNECT")
        self.wait("the broker to close", lambda: self.closed)

    def drop(self):
        """Closes the socket without a word."""
        self.stomp.transport.disconnect_socket()

    def take(self, count):
        self.wait(f"{count} messages", lambda: len(self._messages) >= count)
        with self._changed:
            taken, self._messages = self._messages[:count], self._messages[count:]
        return taken

    def next(self):
        return self.take(1)[0]

    def rest(self, destination):
        """Returns all that arrives ahead of markers sent now, which is how a scenario sees that nothing else does.

        There is one marker of each persistence, since the two kinds may overtake each other.
        """
        for persistent in (True, False):
            self.send(destination, "marker", persistent=persistent, priority=0)
        messages, markers = [], 0
        while markers < 2:
            message = self.next()
            if message.body == b"marker":
                markers += 1
            else:
                messages.append(message)
        return messages
