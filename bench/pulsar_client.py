"""Usage: pulsar_client.py URL TOPIC MESSAGES PAYLOAD_BYTES MAX_PENDING. Prints the seconds that each half took."""
import json
import os
import sys
import time

import pulsar

url, topic = sys.argv[1:3]
messages, payload_bytes, max_pending = map(int, sys.argv[3:6])
token = os.environ.get("GEMINGA_TOKEN")
client = pulsar.Client(
    url,
    authentication=pulsar.AuthenticationToken(token) if token else None,
    logger=pulsar.FileLogger(pulsar.LoggerLevel.Error, os.devnull),
)
producer = client.create_producer(
    topic, batching_enabled=True, block_if_queue_full=True, max_pending_messages=max_pending
)
noise = os.urandom(messages * payload_bytes)
stored = []

started = time.perf_counter()
for at in range(0, len(noise), payload_bytes):
    producer.send_async(noise[at : at + payload_bytes], lambda result, _: stored.append(result == pulsar.Result.Ok))
producer.flush()
publish_seconds = time.perf_counter() - started
assert sum(stored) == messages, "some messages were not stored"

started = time.perf_counter()
consumer = client.subscribe(
    topic, "bench", initial_position=pulsar.InitialPosition.Earliest, receiver_queue_size=max_pending
)
for _ in range(messages):
    consumer.acknowledge(consumer.receive(60_000))
consumer.close()
print(json.dumps({"publish": publish_seconds, "consume": time.perf_counter() - started}))
client.close()
