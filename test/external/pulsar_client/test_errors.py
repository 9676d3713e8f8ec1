"""A client that retried any of these would raise Timeout in its place."""
import pulsar
import pytest

from support import admin, data, numbers, send_all, take


@pytest.mark.parametrize("topic_name", ["nobody/default/t", "public/nowhere/t", "public/default/absent-partition-3"])
def test_what_does_not_exist(client, topic_name):
    with pytest.raises(pulsar.TopicNotFound):
        client.create_producer(topic_name)
    with pytest.raises(pulsar.TopicNotFound):
        client.subscribe(topic_name, "s")


def test_automatic_creation_follows_the_policy(client, namespace):
    policy = f"namespaces/{namespace}/autoTopicCreation"
    assert client.get_topic_partitions(f"{namespace}/asked") == [f"persistent://{namespace}/asked"]
    assert admin("GET", f"namespaces/{namespace}/topics") == []
    admin("POST", policy, {"allowAutoTopicCreation": True, "topicType": "partitioned", "defaultNumPartitions": 2})
    assert len(client.get_topic_partitions(f"{namespace}/made")) == 2
    admin("POST", policy, {"allowAutoTopicCreation": False})
    with pytest.raises(pulsar.TopicNotFound):
        client.create_producer(f"{namespace}/refused")


def test_a_bad_name(client, plain):
    with pytest.raises(pulsar.NotAllowedError):
        client.create_producer("what?")
    with pytest.raises(pulsar.NotAllowedError):
        client.subscribe(plain, "a\x07b")


def test_a_terminated_topic(client, plain):
    producer = client.create_producer(plain)
    admin("POST", f"{plain}/terminate")
    with pytest.raises(pulsar.ChecksumError):
        producer.send(b"late")
    with pytest.raises(pulsar.NotAllowedError):
        client.create_producer(plain)


def test_a_refused_message_fails_alone(client, topic):
    consumer = client.subscribe(topic, "s")
    producer = client.create_producer(topic)
    results = []
    for payload, properties in [(b"0", {}), (b"bad", {"large": "x" * 20_000}), (b"1", {})]:
        producer.send_async(payload, lambda result, _: results.append(result), properties, "k")
    producer.flush()
    assert results == [pulsar.Result.Ok, pulsar.Result.ChecksumError, pulsar.Result.Ok]
    assert data(take(consumer, 2)) == numbers(2)


def test_a_backlog_quota(client, namespace):
    topic = f"persistent://{namespace}/t"
    admin("POST", f"namespaces/{namespace}/backlogQuota", {"limitSize": 2_000, "policy": "producer_exception"})
    client.subscribe(topic, "s").close()
    producer = client.create_producer(topic)
    with pytest.raises(pulsar.ProducerBlockedQuotaExceededException):
        for _ in range(10_000):
            producer.send(bytes(1_000))


def test_a_producer_and_a_consumer_outlive_their_topic(client, plain):
    consumer = client.subscribe(plain, "s", initial_position=pulsar.InitialPosition.Earliest)
    producer = client.create_producer(plain)
    send_all(producer, numbers(3))
    consumer.acknowledge_cumulative(take(consumer, 3)[-1])
    admin("DELETE", f"{plain}?force=true")
    producer.send(b"again")
    assert data(take(consumer, 1)) == [b"again"]
