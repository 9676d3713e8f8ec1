import asyncio
import datetime
import os
import random
import threading
import time

import pulsar
import pulsar.asyncio
import pytest
from pulsar import CompressionType, ProducerAccessMode

from support import BATCHED, EARLIEST, SHARED, admin, assert_nothing, backlog, data, eventually, numbers, parts, send_all, take

CODECS = list(CompressionType.__members__.values())


def test_a_message_keeps_all_that_it_was_sent_with(client, topic):
    consumer = client.subscribe(topic, "s")
    producer = client.create_producer(topic, producer_name="writer", properties={"team": "a"})
    before_ms = int(time.time() * 1000)
    receipt = producer.send(b"\x00\xff", {"é": "注文"}, "key", "order", event_timestamp=1_700_000_000_123)
    [message] = take(consumer, 1)
    assert (message.data(), message.properties()) == (b"\x00\xff", {"é": "注文"})
    assert (message.partition_key(), message.ordering_key()) == ("key", "order")
    assert (message.event_timestamp(), message.producer_name()) == (1_700_000_000_123, "writer")
    assert before_ms <= message.publish_timestamp() <= time.time() * 1000
    assert message.topic_name() in client.get_topic_partitions(topic)
    assert parts(message.message_id()) == parts(receipt)
    assert producer.is_connected() and consumer.is_connected()


@pytest.mark.parametrize("batching", [False, True])
def test_pipelined_sends_keep_their_order_and_ids(client, topic, batching):
    consumer = client.subscribe(topic, "s")
    producer = client.create_producer(topic, batching_enabled=batching, batching_max_messages=70, block_if_queue_full=True)
    receipts = send_all(producer, numbers(2500))
    messages = take(consumer, 2500)
    assert data(messages) == numbers(2500)
    assert [parts(message.message_id()) for message in messages] == [parts(receipt) for receipt in receipts]
    # One ledger id is one write to the log.
    assert len({receipt.ledger_id() for receipt in receipts}) < 250


def test_a_batch_of_thousands(client, plain):
    consumer = client.subscribe(plain, "s")
    producer = client.create_producer(plain, batching_max_messages=5000, max_pending_messages=6000, **BATCHED)
    assert send_all(producer, numbers(5000))[-1].batch_index() == 4999
    assert data(take(consumer, 5000)) == numbers(5000)


def test_every_codec_alone_and_in_batches(client, topic):
    consumer = client.subscribe(topic, "s")
    payloads = [b"x", b"abc" * 5000, random.Random(1).randbytes(3000)]
    for codec in CODECS:
        for options in [{}, BATCHED]:
            send_all(client.create_producer(topic, compression_type=codec, **options), payloads)
            assert data(take(consumer, 3)) == payloads


def test_a_compressed_batch_too_large_for_a_frame(client, plain):
    consumer = client.subscribe(plain, "s")
    payloads = [random.Random(n).randbytes(1000) for n in range(120)]
    send_all(client.create_producer(plain, compression_type=CompressionType.SNAPPY, **BATCHED), payloads)
    assert data(take(consumer, 120)) == payloads


def test_large_messages_stay_in_order_among_small_ones(client, topic):
    consumer = client.subscribe(topic, "s")
    producer = client.create_producer(topic)
    payloads = [random.Random(size).randbytes(size) for size in [10, 4_190_000, 20, 200_000, 40_000, 30]]
    send_all(producer, payloads)
    assert data(take(consumer, 6)) == payloads
    with pytest.raises(pulsar.MessageTooBig):
        producer.send(bytes(4 * 1024 * 1024 + 1))


@pytest.mark.parametrize("deduplication", [False, True])
def test_chunks_reach_one_consumer(client, namespace, deduplication):
    admin("POST", f"namespaces/{namespace}/deduplication", deduplication)
    topic = f"persistent://{namespace}/t"
    received = []

    def listen(consumer, message):
        received.append(message.data())
        consumer.acknowledge(message)

    for _ in range(2):
        client.subscribe(topic, "s", SHARED, message_listener=listen)
    payload = random.Random(2).randbytes(9_000_000)
    client.create_producer(topic, chunking_enabled=True, compression_type=CompressionType.LZ4).send(payload)
    eventually(lambda: received)
    assert received == [payload]
    eventually(lambda: backlog(topic) == 0)


@pytest.mark.parametrize("options", [{}, BATCHED], ids=["single", "batched"])
def test_encryption(client, topic, keys, options):
    holder = client.subscribe(topic, "s", crypto_key_reader=keys)
    keyless = client.subscribe(topic, "other", crypto_failure_action=pulsar.ConsumerCryptoFailureAction.DISCARD)
    producer = client.create_producer(
        topic, encryption_key="app", crypto_key_reader=keys, compression_type=CompressionType.ZSTD, **options
    )
    send_all(producer, numbers(3))
    assert data(take(holder, 3)) == numbers(3)
    eventually(lambda: backlog(topic, "other") == 0)
    assert_nothing(keyless)


def test_routing(client, plain):
    admin("PUT", f"{plain}/partitions", 3)
    assert client.get_topic_partitions(plain) == [f"{plain}-partition-{n}" for n in range(3)]
    assert {client.create_producer(plain, message_router=lambda *_: 2).send(b"").partition()} == {2}
    rotating = client.create_producer(plain, lazy_start_partitioned_producers=True)
    assert {rotating.send(b"").partition() for _ in range(3)} == {0, 1, 2}
    single = client.create_producer(plain, message_routing_mode=pulsar.PartitionsRoutingMode.UseSinglePartition)
    assert len({single.send(b"").partition() for _ in range(3)}) == 1


def test_a_name_is_held_by_one_producer(client, topic):
    first = client.create_producer(topic, producer_name="p")
    with pytest.raises(pulsar.ProducerBusy):
        client.create_producer(topic, producer_name="p")
    first.close()
    assert client.create_producer(topic, producer_name="p").producer_name() == "p"


def test_exclusive_access(client, topic):
    client.create_producer(topic, access_mode=ProducerAccessMode.Exclusive).send(b"")
    with pytest.raises(pulsar.ProducerFenced):
        client.create_producer(topic, access_mode=ProducerAccessMode.Exclusive)
    with pytest.raises(pulsar.ProducerBusy):
        client.create_producer(topic)


def test_waiting_for_exclusive_access(client, topic):
    first = client.create_producer(topic, access_mode=ProducerAccessMode.Exclusive)
    second = []
    waiter = threading.Thread(
        target=lambda: second.append(client.create_producer(topic, access_mode=ProducerAccessMode.WaitForExclusive))
    )
    waiter.start()
    waiter.join(1.5)
    assert not second
    first.close()
    eventually(lambda: second)
    second[0].send(b"")


def test_fencing(client, topic):
    consumer = client.subscribe(topic, "s")
    old = client.create_producer(topic, access_mode=ProducerAccessMode.Exclusive)
    new = client.create_producer(topic, access_mode=ProducerAccessMode.ExclusiveWithFencing)
    with pytest.raises(pulsar.ProducerFenced):
        old.send(b"old", partition_key="k")
    new.send(b"new", partition_key="k")
    assert data(take(consumer, 1)) == [b"new"]


def test_deduplication_and_the_last_sequence_id(client, topic):
    consumer = client.subscribe(topic, "s")
    admin("POST", f"{topic}/deduplicationEnabled", True)
    producer = client.create_producer(topic, producer_name="p")
    assert producer.last_sequence_id() == -1
    for sequence_id in [0, 1, 1, 0, 7]:
        producer.send(str(sequence_id).encode(), partition_key="k", sequence_id=sequence_id)
    producer.close()
    producer = client.create_producer(topic, producer_name="p", **BATCHED)
    assert producer.last_sequence_id() == 7
    send_all(producer, numbers(8, 11))
    producer.close()
    assert client.create_producer(topic, producer_name="p").last_sequence_id() == 10
    assert data(take(consumer, 6)) == [b"0", b"1", b"7", b"8", b"9", b"10"]


def test_without_deduplication_sequence_ids_are_the_clients_business(client, plain):
    consumer = client.subscribe(plain, "s")
    producer = client.create_producer(plain, producer_name="p")
    for sequence_id in [5, 5, 2, 2**62 + 1]:
        producer.send(b"x", sequence_id=sequence_id)
    assert len(take(consumer, 4)) == 4
    producer.close()
    assert client.create_producer(plain, producer_name="p").last_sequence_id() == -1


def test_delayed_delivery(client, topic):
    consumer = client.subscribe(topic, "s", SHARED)
    producer = client.create_producer(topic)
    producer.send(b"distant", partition_key="k", deliver_after=datetime.timedelta(hours=1))
    producer.send(b"now", partition_key="k", disable_replication=True)
    assert data(take(consumer, 1)) == [b"now"]
    started = time.time()
    producer.send(b"later", partition_key="k", deliver_after=datetime.timedelta(seconds=2))
    assert data(take(consumer, 1)) == [b"later"]
    assert time.time() - started >= 1.99


def test_a_non_persistent_topic(client, plain):
    topic = f"non-{plain}"
    consumer = client.subscribe(topic, "s")
    send_all(client.create_producer(topic), numbers(3))
    send_all(client.create_producer(topic, **BATCHED), numbers(3, 6))
    messages = take(consumer, 6)
    assert data(messages) == numbers(6)
    consumer.acknowledge(messages[0])


def test_the_asyncio_client(topic):
    async def run():
        client = pulsar.asyncio.Client(os.environ["PULSAR_URL"], logger=pulsar.ConsoleLogger(pulsar.LoggerLevel.Warn))
        consumer = await client.subscribe(topic, "s", initial_position=EARLIEST)
        producer = await client.create_producer(topic)
        await asyncio.gather(*(producer.send(payload, partition_key="k") for payload in numbers(20)))
        messages = [await consumer.receive() for _ in range(20)]
        for message in messages:
            await consumer.acknowledge(message)
        await consumer.close()
        await client.close()
        return data(messages)

    assert asyncio.run(asyncio.wait_for(run(), 60)) == numbers(20)
    assert backlog(topic) == 0
