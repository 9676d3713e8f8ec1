import pulsar
import pytest
from pulsar.schema import AvroSchema, Integer, JsonSchema, Record, String, StringSchema

from support import BATCHED, EARLIEST, admin, take


class Order(Record):
    item = String()


class Other(Record):
    item = Integer(required=True)


def order_schema(*more):
    fields = [{"name": "item", "type": "string"}, *more]
    return AvroSchema(None, {"type": "record", "name": "Order", "fields": fields})


@pytest.mark.parametrize("kind", [AvroSchema, JsonSchema])
def test_records(client, topic, kind):
    consumer = client.subscribe(topic, "s", schema=kind(Order))
    client.create_producer(topic, schema=kind(Order)).send(Order(item="tea"))
    assert take(consumer, 1)[0].value() == Order(item="tea")
    stored = admin("GET", f"schemas/{topic.split('://')[1]}/schema")
    assert (stored["version"], stored["type"]) == (0, "AVRO" if kind is AvroSchema else "JSON")


def test_strings(client, topic):
    client.create_producer(topic, schema=StringSchema()).send("注文")
    assert take(client.create_reader(topic, pulsar.MessageId.earliest, StringSchema()), 1)[0].value() == "注文"


def test_a_consumer_fetches_the_schema_that_a_message_was_written_with(client, topic):
    later = order_schema({"name": "count", "type": "int", "default": 1})
    client.create_producer(topic, schema=order_schema()).send({"item": "tea"}, partition_key="k")
    producer = client.create_producer(topic, schema=later, **BATCHED)
    producer.send_async({"item": "rice", "count": 2}, None, partition_key="k")
    producer.flush()
    messages = take(client.subscribe(topic, "s", schema=later, initial_position=EARLIEST), 2)
    assert [message.value() for message in messages] == [{"item": "tea", "count": 1}, {"item": "rice", "count": 2}]
    assert [message.schema_version() for message in messages] == ["\0" * 8, "\0" * 7 + "\1"]


def test_an_incompatible_schema_is_refused(client, topic):
    client.create_producer(topic, schema=AvroSchema(Order))
    for schema in [AvroSchema(Other), JsonSchema(Order), StringSchema()]:
        with pytest.raises(pulsar.IncompatibleSchema):
            client.create_producer(topic, schema=schema)
        with pytest.raises(pulsar.IncompatibleSchema):
            client.subscribe(topic, "s", schema=schema)


def test_enforcement_locks_out_a_producer_without_a_schema(client, namespace):
    topic = f"persistent://{namespace}/t"
    admin("POST", f"namespaces/{namespace}/schemaValidationEnforced", True)
    client.create_producer(topic, schema=AvroSchema(Order)).send(Order(item="tea"))
    with pytest.raises(pulsar.IncompatibleSchema):
        client.create_producer(topic)
