import { setTimeout as delay } from 'node:timers/promises';
import { describe, expect } from 'vitest';
import { eventually, refusal, type Socket } from '../support/sockets.ts';
import { unique } from '../support/target.ts';
import { blackBox, numbered, ONE_KEY, type Scene, TOPIC_KINDS } from './scene.ts';

const test = blackBox();

/** A topic with m0 to m3, and those messages as a reader saw them. No two share a publish time. */
async function filled(scene: Scene, partitions: number) {
  const topic = await scene.topic(partitions);
  const producer = await topic.producer();
  for (const text of numbered(4)) await producer.publish(text, ONE_KEY).then(() => delay(3));
  const reader = await topic.reader({ messageId: 'earliest' });
  const messages = await reader.take(4);
  await reader.close();
  return { topic, producer, messages, timeOf: (n: number) => Date.parse(messages[n].publishTime) };
}

function untilTrue(socket: Socket, type: string, field: string) {
  return eventually(async () => expect(await socket.request({ type })).toEqual({ [field]: true }));
}

describe.concurrent.each(TOPIC_KINDS)('readers and seeking on a $kind topic', ({ partitions }) => {
  test('a reader starts at latest or at a time, and leaves nothing behind', async ({ scene }) => {
    const { topic, producer, timeOf } = await filled(scene, partitions);
    const [latest, timed] = [
      await topic.reader(),
      await topic.reader({ startTime: timeOf(2), receiverQueueSize: 1 }),
    ];
    await producer.publish('m4', ONE_KEY);
    expect(await latest.takeTexts(1)).toEqual(['m4']);
    expect(await timed.takeTexts(3, { ack: true })).toEqual(numbered(3, 2));
    await Promise.all([latest.close(), timed.close()]);
    await eventually(async () => expect((await topic.stats()).subscriptions).toEqual({}));
  });

  test('a reader starts after an id, or at it when asked', async ({ scene }) => {
    const { topic, messages } = await filled(scene, partitions);
    // The key "k" goes to partition 2 of 3.
    const log = partitions ? await scene.topic(0, `${topic.name}-partition-2`) : topic;
    const { messageId } = messages[1];
    expect(await (await log.reader({ messageId })).takeTexts(2)).toEqual(['m2', 'm3']);
    expect(await (await log.reader({ messageId, startInclusive: true })).takeTexts(1)).toEqual(['m1']);
  });

  test('caught up is not the end of the topic, which only termination brings', async ({ scene }) => {
    const { topic, producer } = await filled(scene, partitions);
    const consumer = await topic.consumer({ pullMode: true });
    expect(await consumer.request({ type: 'isCaughtUp' })).toEqual({ caughtUp: false });
    consumer.send({ type: 'permit', permitMessages: 100 });
    await consumer.take(4, { ack: true });
    await untilTrue(consumer, 'isCaughtUp', 'caughtUp');
    expect(await consumer.request({ type: 'isEndOfTopic' })).toEqual({ endOfTopic: false });
    await scene.admin('POST', `${topic.path}/terminate${partitions ? '/partitions' : ''}`);
    await untilTrue(consumer, 'isEndOfTopic', 'endOfTopic');
    expect((await producer.tryPublish('late')).result).not.toBe('ok');
    expect((await refusal(topic.producer())).status).toBe(503);
  });

  test('a connected consumer goes back by time, from its socket or the admin API', async ({ scene }) => {
    const { topic, timeOf } = await filled(scene, partitions);
    const consumer = await topic.consumer();
    await consumer.take(4, { ack: true });
    await topic.shows({ msgBacklog: 0 });
    expect(await consumer.request({ type: 'seek', timestamp: timeOf(2) })).toEqual({
      result: 'ok',
      trimmed: false,
    });
    expect(await consumer.takeTexts(2, { ack: true })).toEqual(['m2', 'm3']);
    await topic.shows({ msgBacklog: 0 });
    await scene.admin('POST', `${topic.path}/subscription/sub/resetcursor/${timeOf(0) + 1}`);
    expect(await consumer.takeTexts(3)).toEqual(numbered(3, 1));
  });

  test('a seek to an id includes it', async ({ scene }) => {
    const { topic, messages } = await filled(scene, partitions);
    const consumer = await topic.consumer({ subscriptionInitialPosition: 'Latest' });
    expect((await consumer.request({ type: 'seek', messageId: messages[1].messageId })).result).toBe('ok');
    expect(await consumer.takeTexts(3)).toEqual(numbered(3, 1));
  });

  test('clearing the backlog keeps the consumer connected', async ({ scene }) => {
    const { topic, producer } = await filled(scene, partitions);
    const consumer = await topic.consumer({ receiverQueueSize: 1 });
    await consumer.take(1);
    await scene.admin('POST', `${topic.path}/subscription/sub/skip_all`);
    await topic.shows({ msgBacklog: 0, consumers: 1 });
    await producer.publish('fresh', ONE_KEY);
    expect(await consumer.takeTexts(1)).toEqual(['fresh']);
  });

  test('a non-persistent topic reaches only those who are connected', async ({ scene }) => {
    const topic = await scene.topic(partitions, `non-persistent://public/default/${unique('live')}`);
    const producer = await topic.producer();
    await producer.publish('missed');
    const consumer = await topic.consumer();
    await eventually(async () => (await producer.publish('live')) && consumer.messages.length > 0);
    expect(new Set(consumer.texts)).toEqual(new Set(['live']));
  });
});

describe.concurrent('several topics on one socket', () => {
  test('a list of topics is read and acknowledged, with names on request', async ({ scene }) => {
    const topics = [await scene.topic(), await scene.topic(2)];
    for (const topic of topics) await (await topic.producer()).publish(topic.name);
    const query = { subscriptionInitialPosition: 'Earliest', includeTopic: true };
    const consumer = await scene.connect('/ws/v3/consumer/sub', {
      ...query,
      topics: topics.map(({ full }) => full).join(),
    });
    const messages = await consumer.take(2, { ack: true });
    expect(new Set(messages.map(({ topic }) => topic.replace(/-partition-\d$/, '')))).toEqual(
      new Set(topics.map(({ full }) => full)),
    );
    for (const topic of topics) await topic.shows({ msgBacklog: 0 });
    expect((await refusal(scene.connect('/ws/v3/consumer/sub'))).status).toBe(400);
  });

  test('a pattern picks up a new topic from its first message', async ({ scene }) => {
    const stem = unique('pattern');
    const [old, unmatched] = [await scene.topic(0, `${stem}-注文`), await scene.topic(0, `other-${stem}-1`)];
    const producers = [await old.producer(), await unmatched.producer()];
    const consumer = await scene.connect('/ws/v3/consumer/sub', {
      topicsPattern: `persistent://public/default/${stem}-.*`,
    });
    await producers[0]!.publish('old');
    await producers[1]!.publish('unmatched');
    await (await (await scene.topic(2, `${stem}-new`)).producer()).publish('new');
    await eventually(() => expect(consumer.texts.sort()).toEqual(['new', 'old']), 80_000);
  });

  test('a connected consumer reads added partitions', async ({ scene }) => {
    const topic = await scene.topic(1);
    const consumer = await topic.consumer({ subscriptionInitialPosition: 'Latest' });
    await scene.admin('POST', `${topic.path}/partitions`, 3);
    expect(await scene.admin('GET', `${topic.path}/partitions`)).toMatchObject({ partitions: 3 });
    const producer = await topic.producer();
    for (const key of ['0', '1', '2']) await producer.publish(key, { key });
    expect((await consumer.takeTexts(3)).sort()).toEqual(['0', '1', '2']);
  });
});
