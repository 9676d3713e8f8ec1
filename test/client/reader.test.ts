import { setTimeout as delay } from 'node:timers/promises';
import { describe } from 'vitest';
import { fill, numbers, take, texts, withBroker } from './helpers.ts';

const test = withBroker();
const sorted = (values: string[]) => values.toSorted((a, b) => +a - +b);

describe.concurrent('a reader', () => {
  test('starts at or after an id, and seeks', async ({ client, topic, expect }) => {
    const id = (await fill(client, topic, numbers(50)))[3]!.messageId!;
    expect(texts(await take(await client.reader({ topic, start: { at: id } }), 1))).toEqual(['3']);
    const reader = await client.reader({ topic, start: { after: id }, receiverQueueSize: 4 });
    for (const _ of numbers(5)) {
      expect(texts(await take(reader, 7))).toEqual(numbers(7, 4));
      await reader.seek({ after: id });
    }
    expect(await reader.isCaughtUp()).toBe(false);
    await reader.seek('latest');
    expect(await reader.isCaughtUp()).toBe(true);
  });

  test('reads between two times', async ({ client, topic, expect }) => {
    await client.admin.createTopic(topic, { partitions: 3 });
    const times = [];
    for (const start of [0, 10, 20]) {
      await fill(client, topic, numbers(10, start), String);
      await delay(3);
      times.push(new Date());
      await delay(3);
    }
    const seen = [];
    for await (const message of await client.reader({ topic, start: times[0], end: times[1] }))
      seen.push(message.text());
    expect(sorted(seen)).toEqual(numbers(10, 10));
  });

  test('ends at once when there is nothing before now', async ({ client, topic, expect }) => {
    expect(await (await client.reader({ topic, start: 'earliest', end: 'now' })).receive()).toBeUndefined();
    await fill(client, topic, ['old']);
    const reader = await client.reader({ topic, end: 'now' });
    await fill(client, topic, ['new']);
    expect(await reader.receive()).toBeUndefined();
  });

  test.for([0, 4])(
    'misses nothing sent during a cut, on %i partitions',
    async (partitions, { client, relayed, relay, topic, expect }) => {
      await client.admin.createTopic(topic, { partitions });
      await fill(client, topic, ['-1', '-2'], String);
      const reader = await relayed.reader({ topic });
      for (const start of [0, 20]) {
        relay.refuse = true;
        relay.cut();
        await fill(client, topic, numbers(20, start), String);
        relay.refuse = false;
        expect(sorted(texts(await take(reader, 20)))).toEqual(numbers(20, start));
      }
      expect(await reader.isCaughtUp()).toBe(true);
    },
  );

  test('still gets a delayed message after a cut, and no other twice', async ({
    client,
    relayed,
    relay,
    topic,
    expect,
  }) => {
    const reader = await relayed.reader({ topic });
    const producer = await client.producer({ topic });
    await Promise.all([
      producer.send('0', { deliverAfterMs: 3_000 }),
      producer.send('1'),
      producer.send('2'),
    ]);
    const early = await take(reader, 2);
    relay.cut();
    expect(sorted(texts([...early, ...(await take(reader, 1))]))).toEqual(numbers(3));
    expect(await reader.isCaughtUp()).toBe(true);
  });
});
