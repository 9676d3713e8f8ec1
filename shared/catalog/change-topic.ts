import type { Broker } from '../broker.ts';
import { all, mapAll } from '../concurrency.ts';
import { bumpHead, createHead, readHead } from '../log/head.ts';
import { partitionsOf } from '../log/partitions.ts';
import { BrokerError } from '../wire/errors.ts';
import { fullName, namespaceOf } from '../wire/names.ts';
import { deleteHeads, requestFinish, retire, topicLimitReached } from './create-topic.ts';
import { policiesOf } from './policies.ts';
import { changeRecord } from './records.ts';
import { admitTopic } from './topic-limit.ts';
import { topicNotFound, topicPlace, type TopicRecord } from './topic-records.ts';
import type { Topic } from './types.ts';

/** Throws TopicNotFound unless this incarnation is in use. `change` must be idempotent. */
export function changeTopic(
  broker: Broker,
  topic: Topic,
  change: (current: TopicRecord) => TopicRecord,
): Promise<TopicRecord> {
  return changeRecord(broker, topicPlace(topic.name), (current) => {
    if (current?.state !== 'ready' || current.topic.id !== topic.id) throw topicNotFound(topic.name);
    return change(current);
  });
}

/** Tells warm functions that their copy of the topic is stale. Call it after the topic is written. */
export async function bumpHeads(broker: Broker, topic: Topic): Promise<void> {
  await mapAll(partitionsOf(topic), (partition) => bumpHead(broker, partition));
}

/** Gives a partitioned topic at least this many partitions. A job then tells subscriptions and replication. */
export async function growTopic(broker: Broker, topic: Topic, partitions: number): Promise<Topic> {
  if (topic.partitions === 0) {
    throw new BrokerError(
      'NotAllowed',
      `Topic ${fullName(topic.name)} has no partitions, and cannot gain any`,
    );
  }
  if (partitions <= topic.partitions) return topic;
  const [{ maxTopicsPerNamespace: limit }, heads] = await all([
    policiesOf(broker, topic, { fresh: true }),
    mapAll(partitionsOf(topic), (partition) => readHead(broker, partition)),
  ]);
  if (heads.every((head) => head?.terminated)) {
    throw new BrokerError(
      'NotAllowed',
      `Topic ${fullName(topic.name)} is terminated, and cannot gain partitions`,
    );
  }
  if (!(await admitTopic(broker, topic, partitions, limit)))
    throw topicLimitReached(namespaceOf(topic.name), limit);

  // Announced before the heads are made, so that a deletion knows of them all.
  const announced = await changeTopic(broker, topic, (current) =>
    partitions > (current.growingTo ?? current.topic.partitions)
      ? { ...current, growingTo: partitions }
      : current,
  );
  const grown = await finishGrowth(broker, announced);
  await all([bumpHeads(broker, grown.topic), requestFinish(broker, topicPlace(topic.name).key)]);
  return grown.topic;
}

export async function finishGrowth(broker: Broker, record: TopicRecord): Promise<TopicRecord> {
  const { topic, growingTo: partitions } = record;
  if (partitions === undefined) return record;
  const grown = { ...topic, partitions };
  await mapAll(partitionsOf(grown).slice(topic.partitions), (partition) => createHead(broker, partition));
  const after = await changeRecord(broker, topicPlace(topic.name), (current) => {
    if (current?.state !== 'ready' || current.topic.id !== topic.id) return current;
    if (current.topic.partitions >= partitions) return current;
    const growingTo = current.growingTo === partitions ? undefined : current.growingTo;
    return {
      ...current,
      topic: { ...current.topic, partitions },
      growingTo,
      unsettled: broker.random.id(12),
    };
  });
  if (after?.state === 'ready' && after.topic.id === topic.id) return after;
  await all([deleteHeads(broker, grown), retire(broker, grown)]);
  throw topicNotFound(topic.name);
}
