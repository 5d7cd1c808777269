"""What a scenario is, and what it is given."""

from client import Client

SCENARIOS = []
ALL = ("1.0", "1.1", "1.2")
DIFFERS = object()  # the expected results are in differences.py


def scenario(expected, versions=("1.1", "1.2")):
    """Registers a function of a Stage, which must return `expected` on each version of STOMP.

    One that yields is resumed after the broker has been killed and restarted.
    """

    def register(play):
        SCENARIOS.append((play, expected, versions))
        return play

    return register


class Stage:
    """One run of a scenario, with destinations that no other uses."""

    def __init__(self, locate, name, version):
        self.version = version
        self.name = f"{name}_{version.replace('.', '')}"
        self.queue = f"/queue/{self.name}"
        self.topic = f"/topic/{self.name}"
        self._locate = locate
        self._clients = []

    def client(self, version=None):
        """Returns a client that has yet to connect."""
        self._clients.append(Client(self._locate(), version or self.version))
        return self._clients[-1]

    def connect(self, headers=None):
        return self.client().connect(headers)

    def durable(self, ack="auto", name="n", owner="", topic=None):
        """Connects under the stage's client-id, and attaches to a durable subscription."""
        client = self.connect({"client-id": self.name + owner})
        return client.subscribe(topic or self.topic, ack, {"activemq.subscriptionName": name})

    def holding(self, ack, *contents):
        """Sends to the queue, and returns a consumer and the messages that it has yet to acknowledge."""
        consumer = self.connect()
        consumer.send(self.queue, *contents)
        return consumer, consumer.subscribe(self.queue, ack).take(len(contents))

    def left(self, at_least=0):
        """Consumes the queue on a new connection, waiting for so many messages before it looks for the end."""
        consumer = self.connect().subscribe(self.queue)
        return consumer.take(at_least) + consumer.rest(self.queue)

    def clear(self):
        for client in self._clients:
            client.drop()
