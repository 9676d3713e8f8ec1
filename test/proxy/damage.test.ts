import { rm } from 'node:fs/promises';
import { expect, onTestFinished, test } from 'vitest';
import { offloadEach } from '../client/segments.ts';
import { eventually } from '../support/sockets.ts';
import { RawClient, startStack, textsOf } from './raw-client.ts';

const EARLIEST = 1;

test('the log names the damage that a consumer waits at', async () => {
  const stack = await startStack({ logSink: () => {} });
  onTestFinished(stack.close);
  await rm((await offloadEach(stack.broker, 'cold', ['a', 'b', 'c']))[1]!);
  const client = await RawClient.connect(stack);
  const consumer = await client.consumer('cold', { initialPosition: EARLIEST });
  expect(textsOf(await consumer.messages(1))).toEqual(['a']);
  await eventually(() => expect(stack.lines.join('\n')).toMatch(/default\/cold has stopped: segments\//));
});
