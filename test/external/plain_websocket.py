"""Publishes and consumes over Pulsar's WebSocket API with websocket-client alone."""

import base64
import json
import os
import sys

import websocket

url, topic = sys.argv[1:]
token = os.environ.get("GEMINGA_TOKEN")


def connect(role, rest=""):
    return websocket.create_connection(
        f"{url}/ws/v2/{role}/persistent/public/default/{topic}{rest}",
        header=[f"Authorization: Bearer {token}"] if token else [],
        timeout=60,
    )


def receive(socket):
    message = json.loads(socket.recv())
    text = base64.b64decode(message["payload"]).decode()
    print(text, message["key"], message["properties"]["n"], message["redeliveryCount"])
    return message["messageId"]


consumer = connect("consumer", "/python?negativeAckRedeliveryDelay=100")
try:
    connect("consumer", "/python")
except websocket.WebSocketBadStatusException as refusal:
    print("second consumer:", refusal.status_code)

producer = connect("producer")
for n, text in enumerate(["Hello", "Grüße"]):
    payload = base64.b64encode(text.encode()).decode()
    producer.send(json.dumps({"payload": payload, "key": "k", "properties": {"n": n}, "context": n}))
    receipt = json.loads(producer.recv())
    print(receipt["result"], receipt["context"])

first, second = receive(consumer), receive(consumer)
consumer.send(json.dumps({"messageId": first}))
consumer.send(json.dumps({"type": "negativeAcknowledge", "messageId": second}))
consumer.send(json.dumps({"messageId": receive(consumer)}))

reader = connect("reader", "?messageId=earliest")
receive(reader)
for socket in (producer, consumer, reader):
    socket.close()
