import { expect, test } from 'vitest';
import { modelClient } from '../../bench/model/sdk.ts';
import { modelWorld, noise } from '../../bench/model/world.ts';
import type { ProducerOptions } from '../../client/index.ts';
import type { Fault, World } from '../support/memory/index.ts';
import { readAll } from './helpers.ts';

const COUNT = 2_300;

/** Sends a backlog, and checks that the log and the receipts hold it once and in order. */
async function sendBacklog(world: World, options: Partial<ProducerOptions> = {}) {
  const client = await modelClient(world);
  const draw = noise();
  const payloads = Array.from({ length: COUNT }, () => draw(100));
  const run = async () => {
    const producer = await client.producer({ topic: 'orders', name: 'till', ...options });
    const receipts = await Promise.all(payloads.map((payload) => producer.send(payload)));
    // Anything that is still to land does so now.
    await world.advance(30_000);
    return { receipts, messages: await readAll(client, 'orders') };
  };
  const { receipts, messages } = await world.timeline.drive(run());
  expect(Buffer.concat(messages.map(({ payload }) => payload)).equals(Buffer.concat(payloads))).toBe(true);
  expect(receipts.map(({ messageId }) => messageId)).toEqual(messages.map(({ id }) => id));
  expect(receipts.filter(({ duplicate }) => duplicate)).toEqual([]);
  return world.usage.httpRequests;
}

test('a backlog goes over HTTP, and what is left of it in frames', async () => {
  expect(await sendBacklog(modelWorld())).toBe(2);
});

test('it stays on the socket if asked to', async () => {
  expect(await sendBacklog(modelWorld(), { transport: 'socket' })).toBe(0);
});

const FAULTS: Record<string, Fault> = {
  'dies before its entry': { kind: 'crash' },
  'dies after its entry': { kind: 'crash', landsAfterMs: 0 },
  'dies, and its entry lands late': { kind: 'crash', landsAfterMs: 5_000 },
  'is stored, and answered too late': { kind: 'pause', afterMs: 15_000 },
  'stalls before its entry': { kind: 'pause', beforeMs: 15_000 },
};

test.for(Object.keys(FAULTS))('frames take over when a request %s', async (name) => {
  const world = modelWorld();
  world.once(
    ({ invocation, name, target }) =>
      invocation.functionName === 'http' && name === 'table.put' && target.startsWith('slot#'),
    FAULTS[name]!,
  );
  expect(await sendBacklog(world)).toBe(1);
});

test('a request that is overtaken by its own frames stores nothing twice', async () => {
  const world = modelWorld();
  world.once(({ invocation }) => invocation.functionName === 'http', { kind: 'pause', beforeMs: 10_100 });
  expect(await sendBacklog(world)).toBe(1);
});
