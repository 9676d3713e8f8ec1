"""What one protocol publishes, the other consumes."""
import base64
import datetime
import json
import os
import random
import urllib.parse
import urllib.request

import pulsar
import pytest

from support import BATCHED, SHARED, Socket, backlog, data, eventually, gather, numbers, parts, send_all, take


def epoch_ms(text):
    return round(datetime.datetime.fromisoformat(text).timestamp() * 1000)


def id_of(text):
    return parts(pulsar.MessageId.deserialize(base64.b64decode(text)))


def payload_of(frame):
    if "payloadUrl" not in frame:
        return frame["payload"]
    url = urllib.parse.urljoin(os.environ["GEMINGA_URL"], frame["payloadUrl"])
    return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).read()


def test_from_websocket_to_binary(client, topic):
    consumer = client.subscribe(topic, "s")
    with Socket("producer", topic, "?producerName=web") as producer:
        receipt = producer.publish(b"\x00\xff", key="k", properties={"é": "注文"}, eventTime="2023-11-14T22:13:20.123Z")
    [message] = take(consumer, 1)
    assert (message.data(), message.partition_key(), message.properties()) == (b"\x00\xff", "k", {"é": "注文"})
    assert (message.event_timestamp(), message.producer_name()) == (1_700_000_000_123, "web")
    assert parts(message.message_id()) == id_of(receipt)


@pytest.mark.parametrize("options", [{}, BATCHED], ids=["single", "batched"])
def test_from_binary_to_websocket_under_every_codec(client, topic, options):
    binary = client.subscribe(topic, "binary")
    with Socket("consumer", topic, "/s") as consumer:
        for codec in pulsar.CompressionType.__members__.values():
            producer = client.create_producer(topic, compression_type=codec, **options)
            payloads = [b"x", b"abc" * 3000 + random.Random(4).randbytes(500), str(codec).encode()]
            for at, payload in enumerate(payloads):
                producer.send_async(payload, None, {"at": str(at)}, "k", event_timestamp=1_700_000_000_000 + at)
            producer.flush()
            for at, message in enumerate(take(binary, 3)):
                frame = consumer.receive()
                assert (frame["payload"], frame["key"], frame["properties"]) == (payloads[at], "k", {"at": str(at)})
                assert epoch_ms(frame["eventTime"]) == 1_700_000_000_000 + at
                assert epoch_ms(frame["publishTime"]) == message.publish_timestamp()
                assert id_of(frame["messageId"]) == parts(message.message_id())
                consumer.send(messageId=frame["messageId"])
        eventually(lambda: backlog(topic) == 0)


def test_a_large_message_inside_a_compressed_batch(client, plain):
    payloads = [b"small", random.Random(5).randbytes(1000) * 600]
    options = dict(compression_type=pulsar.CompressionType.ZSTD, batching_max_allowed_size_in_bytes=2**20, **BATCHED)
    with Socket("consumer", plain, "/s") as consumer:
        send_all(client.create_producer(plain, **options), payloads)
        assert [payload_of(consumer.receive()) for _ in payloads] == payloads


def test_both_kinds_of_consumer_finish_one_batch(client, topic):
    with Socket("consumer", topic, "/s?subscriptionType=Shared") as web:
        send_all(client.create_producer(topic, **BATCHED), numbers(6))
        frames = [web.receive() for _ in range(6)]
        binary = client.subscribe(topic, "s", SHARED)
        for frame in frames[1::2]:
            web.send(messageId=frame["messageId"])
        eventually(lambda: backlog(topic) == 3)
    assert data(gather([binary], 3)[0]) == numbers(0, 6, 2)
    eventually(lambda: backlog(topic) == 0)


def test_chunks_come_one_by_one_and_say_so(client, plain):
    payload = random.Random(6).randbytes(5_000_000)
    with Socket("consumer", plain, "/s") as consumer:
        client.create_producer(plain, chunking_enabled=True).send(payload)
        frames = [consumer.receive() for _ in range(2)]
    assert [(f["properties"]["geminga.chunk.number"], f["properties"]["geminga.chunk.count"]) for f in frames] == [("0", "2"), ("1", "2")]
    assert b"".join(map(payload_of, frames)) == payload


def test_ciphertext_passes_both_ways(client, plain, keys):
    with Socket("consumer", plain, "/s?cryptoFailureAction=CONSUME") as consumer:
        client.create_producer(plain, encryption_key="app", crypto_key_reader=keys).send(b"secret")
        frame = consumer.receive()
    assert b"secret" not in frame["payload"]
    context = frame["encryptionContext"]
    holder = client.subscribe(plain, "holder", crypto_key_reader=keys)
    wrapped = urllib.parse.quote(base64.b64encode(json.dumps(context["keys"]).encode()), safe="")
    with Socket("producer", plain, f"?encryptionKeys={wrapped}") as producer:
        producer.publish(frame["payload"], encryptionParam=context["param"])
    assert data(take(holder, 1)) == [b"secret"]
