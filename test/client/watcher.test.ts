import { randomBytes } from 'node:crypto';
import { describe } from 'vitest';
import type { Watcher } from '../../client/index.ts';
import { eventually } from '../support/sockets.ts';
import { fill, numbers, texts, withBroker } from './helpers.ts';
import { first } from './relay.ts';

const test = withBroker();
const sorted = (values: string[]) => values.toSorted((a, b) => +a - +b);

async function next(watcher: Watcher, count: number) {
  const messages = [];
  for await (const message of watcher) if (messages.push(message) === count) break;
  return messages;
}

describe.concurrent('a watcher', () => {
  test.for([0, 3])(
    'resumes from inside a frame and after a cut, on %i partitions',
    async (partitions, { client, relayed, relay, topic, expect }) => {
      await client.admin.createTopic(topic, { partitions });
      await fill(client, topic, ['-1']);
      const earlier = await client.watch({ topic });
      await fill(client, topic, numbers(20), String);
      const seen = await next(earlier, 3);
      await earlier.close();
      const watcher = await relayed.watch({ topic, resumeToken: earlier.resumeToken });
      seen.push(...(await next(watcher, 2)));
      relay.cut();
      await fill(client, topic, numbers(10, 20), String);
      seen.push(...(await next(watcher, 25)));
      expect(sorted(texts(seen))).toEqual(numbers(30));
    },
  );

  test('replays from a time, with every field and a large payload', async ({ client, topic, expect }) => {
    const payload = randomBytes(100_000);
    const fields = { key: 'k', properties: { a: 'b' }, eventTime: new Date(1_230) };
    const { messageId } = await (await client.producer({ topic })).send(payload, fields);
    const [message] = await next(await client.watch({ topic, startTime: new Date(0) }), 1);
    expect(message).toMatchObject({ ...fields, id: messageId, partition: -1 });
    expect(payload.equals(message!.payload)).toBe(true);
    await expect(client.watch({ topic, resumeToken: 'nonsense' })).rejects.toThrow('not a resume token');
  });

  test('heals a lost frame and drops a repeated one', async ({ client, relayed, relay, topic, expect }) => {
    const watcher = await relayed.watch({ topic });
    await new Promise((resolve) => {
      relay.down = first('messages', resolve);
      void fill(client, topic, ['0']);
    });
    relay.down = (_, hop) => [hop.pass(), hop.pass()];
    await fill(client, topic, ['1']);
    expect(texts(await next(watcher, 2))).toEqual(['0', '1']);
    await fill(client, topic, ['2']);
    expect(texts(await next(watcher, 1))).toEqual(['2']);
  });

  test('that falls behind hangs up, and then misses nothing', async ({
    client,
    relayed,
    relay,
    topic,
    expect,
  }) => {
    await fill(client, topic, numbers(300));
    // One frame for each message, and all in one piece with the greeting.
    const frames: object[] = [];
    relay.down = (frame, hop) => {
      if (frame.type !== 'messages') return frames.push(frame);
      frame.messages.forEach((message: object, i: number) => {
        const resume = i === frame.messages.length - 1 ? frame.resume : {};
        frames.push({ ...frame, messages: [message], from: frame.from + i, to: frame.from + i + 1, resume });
      });
      if (frame.to === 300) for (const held of frames.splice(0)) hop.pass(held);
    };
    const watcher = await relayed.watch({ topic, startTime: new Date(0) });
    await eventually(() => expect(relay.open()).toBe(0));
    relay.down = (_, hop) => hop.pass();
    expect(texts(await next(watcher, 300))).toEqual(numbers(300));
  });
});
