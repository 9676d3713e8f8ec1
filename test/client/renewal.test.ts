import { expect, onTestFinished, vi } from 'vitest';
import { eventually } from '../support/sockets.ts';
import { numbers, readAll, take, texts, withBroker } from './helpers.ts';

const test = withBroker();
const HOUR_MS = 3_600_000;
// A renewal may need a whole handshake, and the gateway cuts at two hours.
const LATEST_RENEWAL_MS = 2 * HOUR_MS - 60_000;

/** Gives a function that waits until so many timers are set for the second hour, and runs them. */
function catchRenewals() {
  const timers = vi.spyOn(globalThis, 'setTimeout');
  onTestFinished(() => timers.mockRestore());
  const due = () => timers.mock.calls.filter(([, ms = 0]) => ms > HOUR_MS && ms <= LATEST_RENEWAL_MS);
  return async (count: number) => {
    await eventually(() => expect(due()).toHaveLength(count));
    const renewals = due();
    timers.mockClear();
    for (const [renew] of renewals) renew();
  };
}

test.for([0, 2])(
  'connections are replaced before their two hours are up, unnoticed, on %i partitions',
  async (partitions, { client, relayed, relay, topic }) => {
    await client.admin.createTopic(topic, { partitions });
    const renew = catchRenewals();
    const producer = await relayed.producer({
      topic,
      name: 'p',
      accessMode: 'Exclusive',
      transport: 'socket',
    });
    const consumer = await relayed.subscribe({ topic, subscription: 's' });
    const reader = await relayed.reader({ topic });
    const watcher = (await relayed.watch({ topic })).messages();
    const watching = { receive: async () => (await watcher.next()).value };
    const send = (values: string[]) => Promise.all(values.map((value) => producer.send(value, { key: 'k' })));

    for (const start of [0, 200]) {
      await send(numbers(100, start));
      const held = await take(consumer, 50);
      const sending = send(numbers(100, start + 100));
      await renew(4);
      await sending;
      const consumed = [...held, ...(await take(consumer, 150))];
      await Promise.all(consumed.map((message) => message.ack()));
      expect(texts(consumed)).toEqual(numbers(200, start));
      expect(consumed.filter(({ redeliveryCount }) => redeliveryCount > 0)).toEqual([]);
      expect(texts(await take(reader, 200))).toEqual(numbers(200, start));
      expect(texts(await take(watching, 200))).toEqual(numbers(200, start));
      await eventually(() => expect([relay.connections, relay.open()]).toEqual([start === 0 ? 8 : 12, 4]));
    }
    expect(texts(await readAll(client, topic))).toEqual(numbers(400));
    expect((await client.admin.topicStats(topic)).subscriptions.s!.msgBacklog).toBe(0);
  },
);
