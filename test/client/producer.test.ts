import { randomBytes } from 'node:crypto';
import { describe } from 'vitest';
import { Client, GemingaError } from '../../client/index.ts';
import { partitionFor } from '../../shared/wire/hashing.ts';
import { MAX_FRAME_BYTES, MAX_PAYLOAD_BYTES } from '../../shared/wire/limits.ts';
import { numbers, readAll, texts, withBroker } from './helpers.ts';
import { first } from './relay.ts';

const test = withBroker();
const publishes = (relay: { sent: any[] }) => relay.sent.filter(({ type }) => type === 'publish');
const distinct = (relay: { sent: any[] }) => [
  ...new Map(publishes(relay).map((f) => [f.messages, f])).values(),
];

describe.concurrent('a producer', () => {
  test('keeps every field of a message', async ({ client, topic, expect }) => {
    const producer = await client.producer({ topic: `${topic} 注文#1`, name: 'till & co' });
    const properties = JSON.parse('{"__proto__":"x","constructor":"é"}');
    const eventTime = new Date('2026-01-02T03:04:05.678Z');
    const receipt = await producer.send('{"a":1}', { key: '', properties, eventTime });
    const [message] = await readAll(client, producer.topic);
    expect(message).toMatchObject({
      key: '',
      eventTime,
      producerName: 'till & co',
      sequenceId: 0,
      partition: -1,
    });
    expect(message!.topic).toBe(`persistent://public/default/${topic} 注文#1`);
    expect(Object.entries(message!.properties)).toEqual(Object.entries(properties));
    expect([message!.id, message!.json()]).toEqual([receipt.messageId, { a: 1 }]);
  });

  test('fills its frames, one in flight, in order', async ({ client, relayed, relay, topic, expect }) => {
    const producer = await relayed.producer({ topic, transport: 'socket' });
    const payloads = numbers(3_000).map(() => randomBytes(100));
    const receipts = await Promise.all(payloads.map((payload) => producer.send(payload)));
    const frames = distinct(relay);
    expect(frames.length).toBeGreaterThan(10);
    expect(frames.filter(({ compression }) => compression)).toEqual([]);
    expect(Math.min(...frames.slice(0, -1).map(({ bytes }) => bytes))).toBeGreaterThan(
      0.93 * MAX_FRAME_BYTES,
    );
    const messages = await readAll(client, topic);
    expect(Buffer.concat(messages.map(({ payload }) => payload)).equals(Buffer.concat(payloads))).toBe(true);
    expect(messages.map(({ id }) => id)).toEqual(receipts.map(({ messageId }) => messageId));
  });

  test('compresses when it pays, and copes when it stops paying', async ({
    client,
    relayed,
    relay,
    topic,
    expect,
  }) => {
    const producer = await relayed.producer({ topic, transport: 'socket' });
    const values = numbers(1_600).map((n) =>
      +n < 1_300 ? n.padEnd(300, '.') : randomBytes(225).toString('base64'),
    );
    await Promise.all(values.map((value) => producer.send(value)));
    expect(publishes(relay)[0].compression).toBe('deflate');
    expect(distinct(relay).length).toBeLessThan(10);
    expect(texts(await readAll(client, topic))).toEqual(values);
  });

  test('sends 4 MiB in order with the rest, and refuses more', async ({ client, topic, expect }) => {
    const producer = await client.producer({ topic });
    const payloads = [10, MAX_PAYLOAD_BYTES, 10, 24_400, 40_000, 0].map((bytes) => randomBytes(bytes));
    const sends = payloads.map((payload) => producer.send(payload));
    await expect(producer.send(new Uint8Array(MAX_PAYLOAD_BYTES + 1))).rejects.toMatchObject({
      code: 'MessageTooLarge',
    });
    await Promise.all(sends);
    const messages = await readAll(client, topic);
    expect(messages.map(({ payload }, i) => payloads[i]!.equals(payload))).toEqual(payloads.map(() => true));
  });

  test('copies the payload, so the caller may reuse its buffer', async ({ client, topic, expect }) => {
    const producer = await client.producer({ topic });
    const buffer = Buffer.alloc(1);
    for (const letter of 'abc') void producer.send(buffer.fill(letter));
    await producer.close();
    expect(texts(await readAll(client, topic))).toEqual(['a', 'b', 'c']);
    await expect(producer.send('d')).rejects.toMatchObject({ code: 'Closed' });
  });

  test.for(['socket', 'http'] as const)(
    'routes keys over %s, and sees new partitions',
    async (transport, { client, topic, expect }) => {
      await client.admin.createTopic(topic, { partitions: 2 });
      const producer = await client.producer({ topic, transport });
      await Promise.all(numbers(20).map((key) => producer.send('2', { key })));
      await client.admin.request('POST', `/admin/v2/persistent/public/default/${topic}/partitions`, 5);
      for (const _ of numbers(2)) await producer.send('unkeyed');
      await Promise.all(numbers(20).map((key) => producer.send('5', { key })));
      const keyed = (await readAll(client, topic)).filter(({ key }) => key !== undefined);
      expect(keyed).toHaveLength(40);
      for (const message of keyed)
        expect(message.partition).toBe(partitionFor(message.key!, +message.text()));
    },
  );

  test.for([
    ['before its commit', 'up'],
    ['after its commit', 'down'],
  ] as const)(
    'stores one copy of a frame that fails %s',
    async ([, way], { client, relayed, relay, topic, expect }) => {
      const producer = await relayed.producer({ topic, name: 'p' });
      relay[way] = first(way === 'up' ? 'publish' : 'receipt', (_, hop) => hop.cut(), 2);
      const receipt = await producer.send('seven', { sequenceId: 7 });
      const messages = await readAll(client, topic);
      expect(messages.map(({ id, sequenceId }) => [id, sequenceId])).toEqual([[receipt.messageId, 7]]);
      expect(publishes(relay).length).toBeGreaterThanOrEqual(3);
    },
  );

  test("resends after a lost frame and after the gateway's own error", async ({
    client,
    relayed,
    relay,
    topic,
    expect,
  }) => {
    const producer = await relayed.producer({ topic });
    relay.down = first('receipt', () => {});
    relay.up = first('publish', (_, hop) =>
      hop.answer({ message: 'Internal server error', connectionId: 'x' }),
    );
    expect(await producer.send('once')).toMatchObject({ duplicate: false });
    expect(texts(await readAll(client, topic))).toEqual(['once']);
    expect(publishes(relay).length).toBeGreaterThanOrEqual(3);
  });

  test.for(['socket', 'http'] as const)(
    'stores nothing twice across restarts, over %s',
    async (transport, { client, topic, expect }) => {
      await client.admin.createTopic(topic, { partitions: 3 });
      const run = async (count: number) => {
        const producer = await client.producer({ topic, name: 'import', transport });
        const { lastSequenceId } = producer;
        const receipts = await Promise.all(numbers(count).map((n) => producer.send(n, { sequenceId: +n })));
        await producer.close();
        return [lastSequenceId, receipts.filter(({ duplicate }) => duplicate).length];
      };
      expect([await run(10), await run(15)]).toEqual([
        [-1, 0],
        [9, 10],
      ]);
      expect(texts(await readAll(client, topic)).sort((a, b) => +a - +b)).toEqual(numbers(15));
    },
  );

  test('never confirms an id that came after a higher one', async ({ client, topic, expect }) => {
    const producer = await client.producer({ topic, name: 'p' });
    const results = await Promise.allSettled(
      [2, 1, 2, 3].map((id) => producer.send(String(id), { sequenceId: id })),
    );
    expect(results).toMatchObject([
      { value: { duplicate: false } },
      { reason: { code: 'PreconditionFailed', retryable: false } },
      { value: { duplicate: true } },
      { value: { duplicate: false } },
    ]);
    expect(texts(await readAll(client, topic))).toEqual(['2', '3']);
  });

  test('honours an idempotency key across producers', async ({ client, topic, expect }) => {
    await client.admin.createTopic(topic, { partitions: 4 });
    const send = async () =>
      (await client.producer({ topic, transport: 'http' })).send('x', { idempotencyKey: 'k' });
    const original = await send();
    expect(await send()).toMatchObject({ duplicate: true, messageId: original.messageId });
    expect(await readAll(client, topic)).toHaveLength(1);
  });

  test('bounds its buffer', async ({ client, topic, expect }) => {
    const producer = await client.producer({ topic, maxPendingBytes: 1_000 });
    const sent = producer.send('x'.repeat(1_000));
    await expect(producer.send('more')).rejects.toMatchObject({ code: 'QueueFull', retryable: true });
    await producer.ready();
    await Promise.all([sent, producer.send('more')]);
  });

  test('fails what waits when no receipt comes, then recovers', async ({
    client,
    relayed,
    relay,
    topic,
    expect,
  }) => {
    const producer = await relayed.producer({ topic, sendTimeoutMs: 1_500 });
    relay.refuse = true;
    relay.cut();
    await expect(producer.send('lost')).rejects.toMatchObject({ code: 'Timeout' });
    relay.refuse = false;
    await expect.poll(() => producer.send('kept', { sequenceId: 5 }), { timeout: 45_000 }).toBeDefined();
    expect(texts(await readAll(client, topic))).toEqual(['kept']);
  });

  test('reports a terminated topic and a name in use by their codes', async ({ client, topic, expect }) => {
    const producer = await client.producer({ topic, name: 'p' });
    await expect(client.producer({ topic, name: 'p' })).rejects.toMatchObject({ code: 'ProducerBusy' });
    await client.admin.request('POST', `/admin/v2/persistent/public/default/${topic}/terminate`);
    await expect(producer.send('x')).rejects.toMatchObject({ code: 'TopicTerminated', retryable: false });
  });

  test('refuses bad input by name, and sends the rest', async ({ client, topic, expect }) => {
    const producer: any = await client.producer({ topic });
    const refusals = [
      [() => producer.send({ a: 1 }), /JSON.stringify/],
      [() => producer.send('x', { kee: 'a' }), /Unknown option "kee"/],
      [() => producer.send('x', { properties: { n: 1 } }), /"n" must be a string/],
      [() => producer.send('x', { properties: new Map() }), /plain object/],
      [() => producer.send('x', { eventTime: new Date(NaN) }), /eventTime/],
      [() => producer.send('x', { sequenceId: 1.5 }), /sequenceId/],
      [() => client.producer({ topic: 'a/b' }), /Invalid topic name/],
      [async () => new Client({ url: 'pulsar://localhost:6650' }), /binary protocol/],
      [async () => (await client.producer({ topic, name: 'n', transport: 'http' })).send('x'), /sequenceId/],
    ] as const;
    for (const [call, message] of refusals) {
      const error = await call().catch((caught: unknown) => caught);
      expect(error).toBeInstanceOf(GemingaError);
      expect(error.message).toMatch(message);
    }
    expect(await producer.send('good')).toMatchObject({ sequenceId: 0 });
  });
});

describe.concurrent('a batch delay', () => {
  const batchDelayMs = 3_600_000;

  test.for(['flush', 'close'] as const)('ends at %s', async (call, { relayed, relay, topic, expect }) => {
    const producer = await relayed.producer({ topic, batchDelayMs });
    const first = producer.send('a');
    await relayed.admin.listTenants();
    const second = producer.send('b');
    await producer[call]();
    expect(await Promise.all([first, second])).toMatchObject([{ sequenceId: 0 }, { sequenceId: 1 }]);
    expect(relay.sent.filter(({ type }) => type === 'publish')).toHaveLength(1);
  });

  test.for([
    [1_000, 1],
    [4, 100_000],
  ])('ends when %i messages of %i bytes fill a batch', async ([count, bytes], { client, topic, expect }) => {
    const producer = await client.producer({ topic, batchDelayMs });
    const receipts = await Promise.all(numbers(count!).map(() => producer.send(new Uint8Array(bytes!))));
    expect(receipts.at(-1)!.sequenceId).toBe(count! - 1);
  });

  test('ends when the caller waits for room', async ({ client, topic, expect }) => {
    const producer = await client.producer({ topic, batchDelayMs, maxPendingBytes: 1_000 });
    const receipt = producer.send(new Uint8Array(600));
    await producer.ready();
    expect(await receipt).toMatchObject({ sequenceId: 0 });
  });
});
