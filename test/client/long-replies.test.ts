import { describe } from 'vitest';
import { MAX_FRAME_BYTES, MAX_PARTITIONS } from '../../shared/wire/limits.ts';
import { fill, numbers, take, texts, withBroker } from './helpers.ts';
import type { startRelay } from './relay.ts';

const test = withBroker({}, { replyTimeoutMs: 20_000 });

/** Holds back the parts of each reply until all are there, then passes them twice, last first. */
function shuffleParts(relay: Awaited<ReturnType<typeof startRelay>>) {
  const seen = { parts: 0, mostBytes: 0 };
  const held = new Map<string, any[]>();
  relay.down = (frame, hop) => {
    seen.mostBytes = Math.max(seen.mostBytes, Buffer.byteLength(JSON.stringify(frame)));
    if (frame.type !== 'part') return hop.pass();
    seen.parts++;
    const parts = [frame, ...(held.get(frame.context) ?? [])];
    held.set(frame.context, parts);
    if (parts.length === frame.parts)
      for (const part of parts) [part, part].forEach((each) => hop.pass(each));
  };
  return seen;
}

describe('a reply too long for a frame', () => {
  test("lets a reader open on a topic's most partitions", async ({
    client,
    relayed,
    relay,
    topic,
    expect,
  }) => {
    await client.admin.createTopic(topic, { partitions: MAX_PARTITIONS });
    const seen = shuffleParts(relay);
    const reader = await relayed.reader({ topic });
    await fill(client, topic, ['x']);
    expect(texts(await take(reader, 1))).toEqual(['x']);
    expect(seen.parts).toBeGreaterThan(1);
    expect(seen.mostBytes).toBeLessThanOrEqual(MAX_FRAME_BYTES);
  });

  test('gives each message of a repeated batch its own answer', async ({ relayed, relay, topic, expect }) => {
    const seen = shuffleParts(relay);
    const producer = await relayed.producer({ topic, transport: 'socket', batchDelayMs: 1_000 });
    const sendAll = () => Promise.all(numbers(1_000).map((n) => producer.send('', { idempotencyKey: n })));
    const ids = (await sendAll()).map(({ messageId }) => messageId);
    expect(await sendAll()).toMatchObject(ids.map((messageId) => ({ messageId, duplicate: true })));
    expect(seen.parts).toBeGreaterThan(1);
    expect(seen.mostBytes).toBeLessThanOrEqual(MAX_FRAME_BYTES);
  });
});
