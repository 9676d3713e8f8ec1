import { randomBytes } from 'node:crypto';
import { setTimeout as delay } from 'node:timers/promises';
import fc from 'fast-check';
import { describe } from 'vitest';
import { Client, type Message } from '../../client/index.ts';
import { signToken } from '../support/broker.ts';
import { eventually } from '../support/sockets.ts';
import { fill, numbers, readAll, take, texts, withBroker } from './helpers.ts';
import type { Hop } from './relay.ts';

const SEED = Number(process.env.SEED ?? 1);
const secretKey = randomBytes(32);
const token = () => signToken(secretKey, 'root');
const AUTHENTICATED = { secretKey, superUsers: ['root'] };

describe.concurrent('with connections cut at random under load', () => {
  const test = withBroker(AUTHENTICATED, { token });

  test.for([0, 3])(
    'each message is stored and seen once, in order, on %i partitions',
    async (partitions, { client, relayed, relay, topic, expect }) => {
      await client.admin.createTopic(topic, { partitions });
      const producer = await relayed.producer({ topic, sendTimeoutMs: 0, transport: 'socket' });
      const consumer = await relayed.subscribe({ topic, subscription: 's', receiverQueueSize: 300 });
      const reader = await relayed.reader({ topic });

      const rolls = fc.sample(fc.noBias(fc.nat(99)), { seed: SEED + partitions, numRuns: 1_009 });
      let at = 0;
      relay.up = relay.down = (frame, hop: Hop) => {
        const roll = rolls[at++ % rolls.length]!;
        // However few frames the load takes, there are some cuts.
        if (roll < 3 || (relay.connections <= 6 && at % 8 === 0)) return hop.cut();
        if (roll < 20) return void setTimeout(() => hop.pass(), roll);
        hop.pass();
        if (roll < 30 && ['publish', 'deliver', 'ack'].includes(frame.type)) hop.pass();
      };

      const count = 2_400;
      const values = numbers(count).map((n) => `${n} ${randomBytes(150).toString('base64')}`);
      const consumed: Message[] = [];
      const [read] = await Promise.all([
        take(reader, count),
        Promise.all(values.map((value, i) => producer.send(value, { key: `k${i % 6}` }))),
        (async () => {
          for await (const message of consumer) {
            void message.ack();
            if (consumed.push(message) === count) break;
          }
          await consumer.close();
        })(),
      ]);

      const expected = numbers(6).map((k) => numbers(count).filter((n) => +n % 6 === +k));
      const byKey = (messages: Message[]) =>
        numbers(6).map((k) =>
          texts(messages.filter(({ key }) => key === `k${k}`)).map((text) => text.split(' ')[0]),
        );
      expect(byKey(await readAll(client, topic))).toEqual(expected);
      expect(byKey(consumed)).toEqual(expected);
      expect(byKey(read)).toEqual(expected);
      expect((await client.admin.topicStats(topic)).subscriptions.s!.msgBacklog).toBe(0);
      expect(relay.connections).toBeGreaterThan(5);
    },
  );

  test('a connection that falls silent is replaced', async ({ url, relay, client, topic, expect }) => {
    const quick = new Client({ url, socketUrl: relay.url, token, heartbeatSeconds: 1 });
    const consumer = await quick.subscribe({ topic, subscription: 's' });
    relay.down = (_, hop) => relay.connections > 1 && hop.pass();
    await fill(client, topic, ['x']);
    expect(texts(await take(consumer, 1))).toEqual(['x']);
    await quick.close();
  });
});

describe.concurrent("at the gateway's idle and lifetime limits", () => {
  const test = withBroker({ ...AUTHENTICATED, limits: { idleMs: 2_500, lifetimeMs: 4_000 } }, { token });

  test('a token that has since expired is renewed, and nothing is lost', async ({ url, topic, expect }) => {
    const events: string[] = [];
    const client = new Client({
      url,
      token: () => signToken(secretKey, 'root', Date.now() + 4_000),
      onEvent: ({ kind }) => events.push(kind),
    });
    const consumer = await client.subscribe({ topic, subscription: 's' });
    const reader = await client.reader({ topic });
    const producer = await client.producer({ topic });
    const reconnections = () => events.filter((kind) => kind === 'reconnected').length;
    await eventually(() => expect(reconnections()).toBeGreaterThanOrEqual(3));
    const sends = [];
    while (reconnections() < 6) {
      sends.push(producer.send(String(sends.length)));
      await delay(100);
    }
    await Promise.all(sends);
    expect(texts(await take(consumer, sends.length))).toEqual(numbers(sends.length));
    expect(texts(await take(reader, sends.length))).toEqual(numbers(sends.length));
    await client.close();
  });

  test('a fixed token that has expired ends the consumer with its reason', async ({ url, topic, expect }) => {
    const client = new Client({ url, token: await signToken(secretKey, 'root', Date.now() + 5_000) });
    const receiving = client.subscribe({ topic, subscription: 's' }).then((consumer) => consumer.receive());
    await expect(receiving).rejects.toMatchObject({
      code: expect.stringMatching(/TokenExpired|Unauthenticated/),
    });
    await expect(new Client({ url }).producer({ topic })).rejects.toMatchObject({ code: 'Unauthenticated' });
  });
});
