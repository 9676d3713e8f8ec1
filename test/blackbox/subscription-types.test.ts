import { describe, expect } from 'vitest';
import { eventually, range, refusal, type Socket, textOf } from '../support/sockets.ts';
import { blackBox, numbered, ONE_KEY, TOPIC_KINDS } from './scene.ts';

const test = blackBox();

function total(consumers: Socket[]) {
  return consumers.reduce((sum, consumer) => sum + consumer.messages.length, 0);
}

describe.concurrent.each(TOPIC_KINDS)('subscription types on a $kind topic', ({ partitions }) => {
  test('Exclusive admits one of several that connect at once, and the next when it has left', async ({
    scene,
  }) => {
    const topic = await scene.topic(partitions);
    const outcomes = await Promise.allSettled(range(4).map(() => topic.consumer()));
    const statuses = outcomes.map((outcome) =>
      outcome.status === 'fulfilled' ? 101 : outcome.reason.status,
    );
    expect(statuses.toSorted((a, b) => a - b)).toEqual([101, 409, 409, 409]);
    const winner = outcomes.find((outcome) => outcome.status === 'fulfilled')!.value;
    await (await topic.producer()).publishAll(numbered(3), ONE_KEY);
    await winner.take(3);
    await winner.close();
    expect(await (await topic.consumer()).takeTexts(3)).toEqual(numbered(3));
  });

  test('another type is refused until the connected consumers have left', async ({ scene }) => {
    const topic = await scene.topic(partitions);
    const shared = await topic.consumer({ subscriptionType: 'Shared' });
    const refused = await refusal(topic.consumer({ subscriptionType: 'Failover' }));
    expect([refused.status, refused.body]).toEqual([409, expect.stringContaining('Shared')]);
    await shared.close();
    await topic.consumer({ subscriptionType: 'Failover' });
    await topic.shows({ type: 'Failover', consumers: 1 });
  });

  test('Failover follows priority, and hands over unacknowledged and then new messages', async ({
    scene,
  }) => {
    const topic = await scene.topic(partitions);
    const standby = await topic.consumer({
      subscriptionType: 'Failover',
      consumerName: 'a',
      priorityLevel: 1,
    });
    const active = await topic.consumer({
      subscriptionType: 'Failover',
      consumerName: 'z',
      priorityLevel: 0,
    });
    const producer = await topic.producer();
    await producer.publishAll(numbered(4), ONE_KEY);
    active.ack((await active.take(4))[0]);
    await topic.shows({ msgBacklog: 3 });
    expect(standby.messages).toEqual([]);
    await active.close();
    await producer.publish('m4', ONE_KEY);
    expect(await standby.takeTexts(4)).toEqual(numbered(4, 1));
  });

  test('Failover gives partition i to member i mod n, by name', async ({ scene }) => {
    const topic = await scene.topic(partitions);
    const b = await topic.consumer({ subscriptionType: 'Failover', consumerName: 'b' });
    const a = await topic.consumer({ subscriptionType: 'Failover', consumerName: 'a' });
    const producer = await topic.producer();
    // By Java's hash these keys go to partitions 0, 1 and 2 of 3.
    for (const key of ['0', '1', '2']) await producer.publish(key, { key });
    await eventually(() => total([a, b]) === 3);
    expect([a.texts.sort(), b.texts]).toEqual(partitions ? [['0', '2'], ['1']] : [['0', '1', '2'], []]);
  });

  test("Shared takes turns, and a leaver's messages go to the others", async ({ scene }) => {
    const topic = await scene.topic(partitions);
    const [a, b] = [
      await topic.consumer({ subscriptionType: 'Shared' }),
      await topic.consumer({ subscriptionType: 'Shared' }),
    ];
    await (await topic.producer()).publishAll(numbered(10), ONE_KEY);
    await eventually(() => total([a, b]) === 10);
    expect([a.messages.length, b.messages.length]).toEqual([5, 5]);
    await a.close();
    const messages = await b.take(10);
    expect(messages.map(textOf).sort()).toEqual(numbered(10));
    expect(messages.map(({ redeliveryCount }) => redeliveryCount)).toEqual(Array(10).fill(0));
  });

  test('Shared uses a lower priority only when the higher is full', async ({ scene }) => {
    const topic = await scene.topic(partitions);
    const low = await topic.consumer({ subscriptionType: 'Shared', priorityLevel: 1 });
    const high = await topic.consumer({ subscriptionType: 'Shared', receiverQueueSize: 3 });
    await (await topic.producer()).publishAll(numbered(8), ONE_KEY);
    await eventually(() => total([low, high]) === 8);
    expect(high.texts).toEqual(numbered(partitions ? Math.min(3, high.messages.length) : 3));
    expect(high.texts).toContain('m0');
  });

  test('Key_Shared holds a key for its owner, while a newcomer gets other keys', async ({ scene }) => {
    const topic = await scene.topic(partitions);
    const producer = await topic.producer();
    const first = await topic.consumer({ subscriptionType: 'Key_Shared', consumerName: 'first' });
    const held = range(15).map((n) => `held-${n}`);
    await Promise.all(held.map((key) => producer.publish(`${key}/0`, { key })));
    await first.take(15);
    const second = await topic.consumer({ subscriptionType: 'Key_Shared', consumerName: 'second' });
    await Promise.all(held.map((key) => producer.publish(`${key}/1`, { key })));
    await Promise.all(range(30).map((n) => producer.publish('free', { key: `free-${n}` })));
    await eventually(() => [...first.texts, ...second.texts].filter((text) => text === 'free').length === 30);
    expect(new Set(second.texts)).toEqual(new Set(['free']));
    await first.close();
    await second.take(60);
    for (const key of held) {
      expect(second.messages.filter((message) => message.key === key).map(textOf)).toEqual([
        `${key}/0`,
        `${key}/1`,
      ]);
    }
  });

  test('Key_Shared keeps each key in order while consumers come and go', async ({ scene }) => {
    const topic = await scene.topic(partitions);
    const producer = await topic.producer();
    const keys = ['a', 'b', 'c', 'd', 'e', 'f'];
    await Promise.all(keys.map((key) => producer.publishAll(numbered(6), { key })));
    const seen = new Map(keys.map((key) => [key, new Set<string>()]));
    const count = () => [...seen.values()].reduce((sum, texts) => sum + texts.size, 0);
    const consumers: Socket[] = [];
    for (const round of range(4, 1)) {
      const consumer = await topic.consumer({ subscriptionType: 'Key_Shared', receiverQueueSize: 1 });
      consumer.onMessage = (message) => {
        seen.get(message.key)!.add(textOf(message));
        consumer.ack(message);
      };
      consumer.messages.forEach(consumer.onMessage);
      consumers.push(consumer);
      await eventually(() => count() >= round * 9);
      if (consumers.length > 1) await consumers.shift()!.close();
    }
    for (const texts of seen.values()) expect([...texts]).toEqual(numbered(6));
  });

  test('Key_Shared sends nothing later of a nacked key, and other keys go on', async ({ scene }) => {
    const topic = await scene.topic(partitions);
    const consumer = await topic.consumer({
      subscriptionType: 'Key_Shared',
      negativeAckRedeliveryDelay: 60_000,
    });
    const producer = await topic.producer();
    await producer.publish('first', { key: 'slow' });
    consumer.nack(await consumer.next());
    await topic.shows({ unackedMessages: 0, msgBacklog: 1 });
    await producer.publish('second', { key: 'slow' });
    await producer.publish('other', { key: 'quick' });
    expect(await consumer.takeTexts(1)).toEqual(['other']);
    expect(await consumer.unreadAfter()).toEqual([]);
  });

  test('strictKeyOrder has one message of a key out, through nacks too', async ({ scene }) => {
    const topic = await scene.topic(partitions);
    await (await topic.producer()).publishAll(numbered(3), ONE_KEY);
    const consumer = await topic.consumer({
      subscriptionType: 'Key_Shared',
      strictKeyOrder: true,
      negativeAckRedeliveryDelay: 100,
    });
    consumer.nack(await consumer.next());
    const again = await consumer.next();
    expect(await consumer.unreadAfter()).toEqual([]);
    consumer.ack(again);
    await consumer.take(2, { ack: true });
    expect(consumer.texts).toEqual(['m0', 'm0', 'm1', 'm2']);
  });
});
