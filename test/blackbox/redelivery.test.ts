import { describe, expect } from 'vitest';
import { eventually, range, textOf } from '../support/sockets.ts';
import { blackBox, numbered, ONE_KEY, TOPIC_KINDS } from './scene.ts';

const test = blackBox();
const TYPES = ['Exclusive', 'Failover', 'Shared', 'Key_Shared'];

describe.concurrent.each(TOPIC_KINDS)('acks and redelivery on a $kind topic', ({ partitions }) => {
  test('scattered acks are kept, and a cumulative one covers what came before', async ({ scene }) => {
    const topic = await scene.topic(partitions);
    await (await topic.producer()).publishAll(numbered(8), ONE_KEY);
    const first = await topic.consumer();
    const messages = await first.take(8);
    for (const n of [4, 6, 6]) first.ack(messages[n]);
    first.send({ type: 'cumulativeAcknowledge', messageId: messages[2].messageId });
    await topic.shows({ msgBacklog: 3 });
    await first.close();
    expect(await (await topic.consumer()).takeTexts(3)).toEqual(['m3', 'm5', 'm7']);
  });

  test('a nack waits its delay, longer each time with back-off, and brings back only its message', async ({
    scene,
  }) => {
    const topic = await scene.topic(partitions);
    await (await topic.producer()).publishAll(numbered(2), ONE_KEY);
    const consumer = await topic.consumer({
      negativeAckRedeliveryDelay: 500,
      negativeAckBackoffMultiplier: 4,
    });
    let [message] = await consumer.take(2);
    for (const [n, delayMs] of [500, 2_000].entries()) {
      const startMs = Date.now();
      consumer.nack(message);
      message = await consumer.next();
      expect([textOf(message), message.redeliveryCount]).toEqual(['m0', n + 1]);
      expect(Date.now() - startMs).toBeGreaterThanOrEqual(delayMs);
    }
  });

  test('nacked messages free their place in the receiver queue', async ({ scene }) => {
    const topic = await scene.topic(partitions);
    await (await topic.producer()).publishAll(numbered(5), ONE_KEY);
    const consumer = await topic.consumer({ subscriptionType: 'Shared', receiverQueueSize: 2 });
    for (const _ of range(2)) consumer.nack(await consumer.next());
    expect(await consumer.takeTexts(3, { ack: true })).toEqual(numbered(3, 2));
  });

  test('an ack timeout redelivers, and frees the place', async ({ scene }) => {
    const topic = await scene.topic(partitions);
    await (await topic.producer()).publish('forgotten');
    const startMs = Date.now();
    const consumer = await topic.consumer({ ackTimeoutMillis: 1_000, receiverQueueSize: 1 });
    expect((await consumer.take(2)).map(({ redeliveryCount }) => redeliveryCount)).toEqual([0, 1]);
    expect(Date.now() - startMs).toBeGreaterThanOrEqual(1_000);
  });

  test('pull mode sends what was permitted, and acks permit nothing', async ({ scene }) => {
    const topic = await scene.topic(partitions);
    await (await topic.producer()).publishAll(numbered(6), ONE_KEY);
    const consumer = await topic.consumer({ pullMode: 'TRUE' });
    expect(await consumer.unreadAfter()).toEqual([]);
    for (const permitMessages of [1, 2]) consumer.send({ type: 'permit', permitMessages });
    expect(await consumer.takeTexts(3, { ack: true })).toEqual(numbered(3));
    expect(await consumer.unreadAfter()).toEqual([]);
    consumer.send({ type: 'permit', permitMessages: 100 });
    expect(await consumer.takeTexts(3)).toEqual(numbered(3, 3));
  });

  test.for(TYPES)(
    '%s dead-letters after the last delivery, with key and properties',
    async (subscriptionType, { scene }) => {
      const topic = await scene.topic(partitions);
      await (await topic.producer()).publish('poison', { key: 'k', properties: { order: '7' } });
      const consumer = await topic.consumer({
        subscriptionType,
        maxRedeliverCount: 1,
        negativeAckRedeliveryDelay: 100,
      });
      for (const _ of range(2)) consumer.nack(await consumer.next());
      await topic.shows({ msgBacklog: 0 });
      const letter = await (await (await scene.topic(0, `${topic.name}-sub-DLQ`)).consumer()).next();
      const properties = {
        order: '7',
        REAL_TOPIC: topic.full,
        REAL_SUBSCRIPTION: 'sub',
        ORIGIN_MESSAGE_ID: expect.any(String),
      };
      expect({ ...letter, text: textOf(letter) }).toMatchObject({ text: 'poison', key: 'k', properties });
      expect(consumer.messages.map(({ redeliveryCount }) => redeliveryCount)).toEqual([0, 1]);
    },
  );

  test('the count outlives connections, and a redrive returns a dead letter to its subscription alone', async ({
    scene,
  }) => {
    const [topic, letters] = [await scene.topic(partitions), await scene.topic()];
    const bystander = await topic.consumer({}, 'bystander');
    await (await topic.producer()).publish('poison', ONE_KEY);
    const policy = { maxRedeliverCount: 2, negativeAckRedeliveryDelay: 100, deadLetterTopic: letters.full };
    for (const count of range(3)) {
      const consumer = await topic.consumer(policy);
      const message = await consumer.next();
      expect(message.redeliveryCount).toBe(count);
      consumer.nack(message);
      await (count < 2 ? consumer.next() : topic.shows({ msgBacklog: 0 }));
      await consumer.close();
    }
    expect((await scene.http('POST', `/geminga/v1/${letters.path}/redrive`)).json).toMatchObject({
      redriven: 1,
    });
    expect(await (await topic.consumer()).takeTexts(1)).toEqual(['poison']);
    await bystander.unreadAfter();
    expect(bystander.texts).toEqual(['poison']);
  });

  test('a message that kills its consumer is the only dead letter', async ({ scene }) => {
    const [topic, letters] = [await scene.topic(partitions), await scene.topic()];
    await (await topic.producer()).publishAll(['m0', 'm1', 'killer', 'm3', 'm4', 'm5'], ONE_KEY);
    const dead = await letters.consumer();
    const done = new Set<string>();
    while (dead.messages.length === 0 || done.size < 5) {
      const consumer = await topic.consumer({
        subscriptionType: 'Shared',
        maxRedeliverCount: 2,
        deadLetterTopic: letters.full,
      });
      let alive = true;
      consumer.onMessage = (message) => {
        alive &&= textOf(message) !== 'killer';
        if (!alive) return;
        done.add(textOf(message));
        consumer.ack(message);
      };
      consumer.messages.forEach(consumer.onMessage);
      await eventually(() => !alive || (dead.messages.length > 0 && done.size === 5));
      if (!alive) await consumer.crash();
    }
    await topic.shows({ msgBacklog: 0 });
    expect(dead.texts).toEqual(['killer']);
  });

  test.for(TYPES)(
    '%s gets a delayed message when it is due, after later ones',
    async (subscriptionType, { scene }) => {
      const topic = await scene.topic(partitions);
      const [consumer, producer] = [await topic.consumer({ subscriptionType }), await topic.producer()];
      const startMs = Date.now();
      await producer.publish('next year', { ...ONE_KEY, deliverAt: startMs + 364 * 86_400_000 });
      await producer.publish('now', ONE_KEY);
      await producer.publish('soon', { ...ONE_KEY, deliverAfterMs: 1_500 });
      expect(await consumer.takeTexts(2, { ack: true })).toEqual(['now', 'soon']);
      expect(Date.now() - startMs).toBeGreaterThanOrEqual(1_500);
      await topic.shows({ msgBacklog: 1, msgDelayed: 1, msgBacklogNoDelayed: 0 });
    },
  );

  test('a consumer that breaks its promise of heartbeats is closed and replaced', async ({ scene }) => {
    const topic = await scene.topic(partitions);
    await (await topic.producer()).publish('work');
    const silent = await topic.consumer({ subscriptionType: 'Failover', heartbeatSeconds: 1 });
    const standby = await topic.consumer({ subscriptionType: 'Failover', priorityLevel: 1 });
    expect(await standby.takeTexts(1)).toEqual(['work']);
    expect((await silent.closed).code).toBe(1000);
  });

  test('unsubscribe deletes the subscription, and a non-durable one goes with its consumer', async ({
    scene,
  }) => {
    const topic = await scene.topic(partitions);
    await (await topic.producer()).publish('old');
    const [durable, passing] = [
      await topic.consumer(),
      await topic.consumer({ subscriptionMode: 'NonDurable' }, 'passing'),
    ];
    await Promise.all([durable.take(1), passing.take(1)]);
    durable.send({ type: 'unsubscribe' });
    await passing.close();
    await eventually(async () => expect(await scene.admin('GET', `${topic.path}/subscriptions`)).toEqual([]));
  });
});
