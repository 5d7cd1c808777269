"""Usage: python3 collect.py HOST:PORT COUNT

Subscribes to every topic, acknowledges that many messages, and prints each as a line of JSON.
"""

import base64
import json
import sys

import zmq

from client import DISCOVER, Dealer, connect, receive, send

address, count = sys.argv[1], int(sys.argv[2])
discovery = connect(zmq.REQ, f"tcp://{address}")
send(discovery, DISCOVER)
control = receive(discovery)[0].split("Ports:")[1].split(",")[0]
subscriber = Dealer(f"tcp://{address.rsplit(':', 1)[0]}:{control}").register("")
seen = set()
while len(seen) < count:
    delivery = subscriber.delivery()
    subscriber.ack(delivery.id)
    if delivery.id not in seen:
        seen.add(delivery.id)
        print(json.dumps(delivery._replace(data=base64.b64encode(delivery.data.encode("latin-1")).decode())._asdict()))
subscriber.synchronize()
