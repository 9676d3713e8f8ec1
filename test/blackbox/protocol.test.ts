import { describe, expect } from 'vitest';
import { base64, eventually, range, textOf } from '../support/sockets.ts';
import { blackBox, numbered, ONE_KEY, TOPIC_KINDS } from './scene.ts';

const test = blackBox();

/** The varint fields of a protobuf message, by number. */
function fieldsOf(messageId: string) {
  const varints: bigint[] = [];
  let [value, shift] = [0n, 0n];
  for (const byte of Buffer.from(messageId, 'base64')) {
    value |= BigInt(byte & 0x7f) << shift;
    shift += 7n;
    if (byte & 0x80) continue;
    varints.push(value);
    [value, shift] = [0n, 0n];
  }
  return Object.fromEntries(
    range(varints.length / 2).map((n) => [varints[2 * n]! >> 3n, varints[2 * n + 1]!]),
  );
}

describe.concurrent.each(TOPIC_KINDS)("Pulsar's frames on a $kind topic", ({ partitions }) => {
  test('a receipt and a message have exactly its fields', async ({ scene }) => {
    const topic = await scene.topic(partitions);
    const [consumer, producer] = [await topic.consumer(), await topic.producer()];
    const payload = base64(Uint8Array.from(range(256)));
    const properties = JSON.parse('{"a":"1","__proto__":"x","注":"","":"empty"}');
    const eventTime = '2023-11-14T15:13:20.120-07:00';
    const receipt = await producer.request({
      payload,
      key: 'ключ',
      properties,
      eventTime,
      context: 'c 1',
      unknown: 1,
    });
    const { messageId } = receipt;
    expect(receipt).toStrictEqual({
      result: 'ok',
      messageId,
      context: 'c 1',
      errorCode: 0,
      schemaVersion: 0,
    });
    const { publishTime, properties: received, ...message } = await consumer.next();
    expect(message).toStrictEqual({
      messageId,
      payload,
      key: 'ключ',
      eventTime: '2023-11-14T22:13:20.12Z',
      redeliveryCount: 0,
    });
    expect(new Map(Object.entries(received))).toEqual(new Map(Object.entries(properties)));
    expect(publishTime).toMatch(/^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{0,2}[1-9])?Z$/);
    expect(Math.abs(Date.parse(publishTime) - Date.now())).toBeLessThan(120_000);
  });

  test('what was not sent is left out, and padding is optional', async ({ scene }) => {
    const topic = await scene.topic(partitions);
    const [consumer, producer] = [await topic.consumer(), await topic.producer()];
    expect(await producer.request({ payload: '' })).not.toHaveProperty('context');
    const message = await consumer.next();
    expect(Object.keys(message).sort()).toEqual([
      'messageId',
      'payload',
      'properties',
      'publishTime',
      'redeliveryCount',
    ]);
    expect(message).toMatchObject({ payload: '', properties: {} });
    await producer.request({ payload: 'YQ', key: null, properties: null });
    expect((await consumer.next()).payload).toBe('YQ==');
  });

  test('ids are MessageIdData, and rise', async ({ scene }) => {
    const topic = await scene.topic(partitions);
    const receipts = await (await topic.producer()).publishAll(numbered(2), { key: 'a' });
    const [first, second] = receipts.map(({ messageId }) => fieldsOf(messageId));
    expect(second[1]).toBeGreaterThanOrEqual(first[1]);
    expect(second[2]).toBe(first[2] + 1n);
    expect([first[3], first[4], first[6]]).toEqual([partitions ? 1n : undefined, undefined, 0n]);
  });

  test('a new subscription starts at Latest, and an old one keeps its place', async ({ scene }) => {
    const topic = await scene.topic(partitions);
    const producer = await topic.producer();
    await producer.publish('before', ONE_KEY);
    await (await topic.consumer({ subscriptionInitialPosition: undefined })).close();
    await producer.publish('after', ONE_KEY);
    expect(await (await topic.consumer()).takeTexts(1)).toEqual(['after']);
    expect(await (await topic.consumer({}, 'other')).takeTexts(2)).toEqual(['before', 'after']);
  });

  test('the receiver queue bounds what is out, and acks open it', async ({ scene }) => {
    const topic = await scene.topic(partitions);
    await (await topic.producer()).publishAll(numbered(10), ONE_KEY);
    const consumer = await topic.consumer({ receiverQueueSize: 3 });
    await consumer.unreadAfter();
    await eventually(() => consumer.messages.length > 0);
    expect((await consumer.unreadAfter()).length).toBeLessThanOrEqual(3);
    expect(await consumer.takeTexts(10, { ack: true })).toEqual(numbered(10));
    await topic.shows({ msgBacklog: 0, unackedMessages: 0 });
  });

  test('frames sent without waiting each get one reply, and arrive once', async ({ scene }) => {
    const topic = await scene.topic(partitions);
    const consumer = await topic.consumer();
    const producer = await topic.producer({ messageRoutingMode: 'RoundRobinPartition' });
    const receipts = await Promise.all(numbered(60).map((text) => producer.publish(text)));
    const messages = await consumer.take(60);
    const sent = new Map(receipts.map(({ messageId }, n) => [messageId, `m${n}`]));
    expect(new Map(messages.map((message) => [message.messageId, textOf(message)]))).toEqual(sent);
    expect([await consumer.unreadAfter(), producer.frames.length]).toEqual([[], 60]);
  });

  test('a payload near the frame limit comes back whole', async ({ scene }) => {
    const topic = await scene.topic(partitions);
    const text = 'é'.repeat(12_000);
    await (await topic.producer()).publish(text);
    expect(await (await topic.consumer()).takeTexts(1)).toEqual([text]);
  });
});

describe.concurrent('routing', () => {
  const KEYS = ['a', 'hello', 'order-12345', 'user:42', 'polygenelubricants', 'Zürich', '日本語', '😀'];

  test.for([
    [undefined, [6, 0, 5, 2, 0, 0, 5, 2]],
    ['Murmur3_32Hash', [4, 6, 0, 3, 3, 2, 6, 2]],
  ] as const)(
    'keys go where the hashing scheme %s sends them',
    async ([hashingScheme, expected], { scene }) => {
      const topic = await scene.topic(7);
      const producer = await topic.producer({ hashingScheme });
      const receipts = await Promise.all(KEYS.map((key) => producer.publish(key, { key })));
      expect(receipts.map(({ messageId }) => Number(fieldsOf(messageId)[3]))).toEqual(expected);
      const sixth = await (await scene.topic(0, `${topic.name}-partition-6`)).consumer();
      const there = KEYS.filter((_key, n) => expected[n] === 6);
      expect((await sixth.takeTexts(there.length)).sort()).toEqual(there);
    },
  );

  test.for([
    [undefined, 1],
    ['RoundRobinPartition', 3],
  ] as const)(
    'keyless messages in mode %s use %i partitions',
    async ([messageRoutingMode, used], { scene }) => {
      const producer = await (await scene.topic(3)).producer({ messageRoutingMode });
      const receipts = await producer.publishAll(numbered(40));
      expect(new Set(receipts.map(({ messageId }) => fieldsOf(messageId)[3])).size).toBe(used);
    },
  );
});
