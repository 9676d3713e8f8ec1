import { getEventListeners } from 'node:events';
import { describe, expect, onTestFinished, vi } from 'vitest';
import { Client } from '../../client/index.ts';
import { numbers, withBroker } from './helpers.ts';

const test = withBroker();
const never = () => new Promise<never>(() => {});

/** What a caller without types can write, and what the refusal must name. */
const MISTAKES: [string, (client: any, topic: string) => Promise<unknown>][] = [
  ['"partition"', ({ admin }, topic) => admin.createTopic(topic, { partition: 4 })],
  ['must be an object', ({ admin }, topic) => admin.createTopic(topic, 4)],
  ['partitions must be', ({ admin }, topic) => admin.createTopic(topic, { partitions: NaN })],
  ['topic is required', ({ admin }) => admin.createTopic()],
  ['"forse"', ({ admin }, topic) => admin.deleteTopic(topic, { forse: true })],
  ['force must be', ({ admin }, topic) => admin.deleteSubscription(topic, 's', { force: 'no' })],
  ['start must be', ({ admin }, topic) => admin.createSubscription(topic, 's', { start: 'Earliest' })],
  ['name is required', ({ admin }) => admin.createTenant()],
  ['"adminRole"', ({ admin }) => admin.createTenant('acme', { adminRole: ['ops'] })],
  ['namespace is required', ({ admin }) => admin.createNamespace()],
  ['role is required', ({ admin }) => admin.grantPermission('public/default')],
  ['path is required', ({ admin }) => admin.request('/admin/v2/tenants')],
  ['method must be', ({ admin }) => admin.request('FETCH IT', '/admin/v2/tenants')],
  ['has no body', ({ admin }) => admin.request('GET', '/admin/v2/tenants', {})],
  ['as JSON', ({ admin }) => admin.request('POST', '/admin/v2/tenants', 1n)],
  ['"qery"', ({ admin }) => admin.request('GET', '/admin/v2/tenants', undefined, { qery: {} })],
  ['an AbortSignal', (client, topic) => client.reader({ topic, signal: new AbortController() })],
  [
    'be an AbortSignal',
    async (client, topic) => (await client.producer({ topic })).send('', { signal: new AbortController() }),
  ],
  ['schema must be', (client, topic) => client.producer({ topic, schema: { type: 'JSON' } })],
  ['be a schema', (client, topic) => client.subscribe({ topic, subscription: 's', schema: {} })],
  ['ackTimeoutMs must', (client, topic) => client.subscribe({ topic, subscription: 's', ackTimeoutMs: 5 })],
  ['nackMaxDelayMs', (client, topic) => client.subscribe({ topic, subscription: 's', nackMaxDelayMs: 5 })],
];

test.for(MISTAKES)('a mistake is refused with %s', async ([words, call], { client, topic }) => {
  await expect(call(client, topic)).rejects.toMatchObject({
    code: 'InvalidRequest',
    message: expect.stringContaining(words),
  });
});

describe('a token callback', () => {
  test('must give a string', async ({ url }) => {
    const { admin } = new Client({ url, token: () => ({ token: 'x' }) as never });
    await expect(admin.listTenants()).rejects.toMatchObject({
      code: 'Unauthenticated',
      message: expect.stringContaining('must give a string'),
    });
  });

  test('that never answers does not outlast a signal', async ({ url }) => {
    const stop = new AbortController();
    const { admin } = new Client({ url, token: never });
    const request = admin.request('GET', '/admin/v2/tenants', undefined, { signal: stop.signal });
    stop.abort('enough');
    await expect(request).rejects.toBe('enough');
  });

  test('that never answers is given up, as worth another try', async ({ url }) => {
    vi.useFakeTimers({ toFake: ['setTimeout'] });
    onTestFinished(() => void vi.useRealTimers());
    const request = new Client({ url, token: never }).admin.listTenants();
    vi.advanceTimersByTime(30_000);
    vi.useRealTimers();
    await expect(request).rejects.toMatchObject({ code: 'Unauthenticated', retryable: true });
  });
});

test('many sends put one listener on a signal that they share, and all hear it', async ({
  client,
  topic,
}) => {
  const producer = await client.producer({ topic });
  const stop = new AbortController();
  const send = () => numbers(50).map((text) => producer.send(text, { signal: stop.signal }));
  await Promise.all(send());
  expect(getEventListeners(stop.signal, 'abort')).toHaveLength(0);
  const sends = send();
  expect(getEventListeners(stop.signal, 'abort')).toHaveLength(1);
  stop.abort('enough');
  expect(await Promise.allSettled(sends)).toEqual(
    sends.map(() => ({ status: 'rejected', reason: 'enough' })),
  );
});
