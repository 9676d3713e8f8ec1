import type { Broker } from '../broker.ts';
import { growTopic } from '../catalog/change-topic.ts';
import { resolveTopic } from '../catalog/topics.ts';
import type { ResolvedTopic, Topic } from '../catalog/types.ts';
import { mapAll } from '../concurrency.ts';
import { ADMIN_TOPIC, flag, json, NO_CONTENT, type Call, type Reply, type Route } from '../http/route.ts';
import { terminateHead } from '../log/head.ts';
import { partitionsOf } from '../log/partitions.ts';
import type { Partition } from '../log/types.ts';
import { topicNotFound } from '../catalog/topic-records.ts';
import { wakeSubscriptions } from '../subscriptions/manage.ts';
import { BrokerError } from '../wire/errors.ts';
import { fullName } from '../wire/names.ts';
import { invalid } from './input.ts';
import { lastId, onePartition, resolvePersistent } from './message-routes.ts';
import { readPartitionCount } from './topic-creation.ts';
import { deleteTopic, finishAnyDeletion } from './topic-deletion.ts';

export function requirePartitioned({ topic, onlyPartition }: ResolvedTopic): Topic {
  if (topic.partitions > 0 && onlyPartition === undefined) return topic;
  const subject = onlyPartition === undefined ? fullName(topic.name) : 'A single partition';
  throw new BrokerError('NotAllowed', `${subject} is not a partitioned topic`);
}

async function remove(broker: Broker, call: Call, partitioned: boolean): Promise<Reply> {
  const force = flag(call, 'force');
  if ((await finishAnyDeletion(broker, call.topicName)) !== undefined) return NO_CONTENT;
  const resolved = await resolveTopic(broker, call.topicName, { create: false });
  if (partitioned) requirePartitioned(resolved);
  else if (resolved.topic.partitions > 0) {
    throw new BrokerError(
      'NotAllowed',
      `${fullName(resolved.topic.name)} has partitions, which are deleted together: use delete-partitioned-topic, or DELETE its /partitions`,
    );
  }
  await deleteTopic(broker, resolved.topic, force);
  return NO_CONTENT;
}

async function addPartitions(broker: Broker, call: Call): Promise<Reply> {
  const partitions = readPartitionCount(call);
  const topic = requirePartitioned(await resolveTopic(broker, call.topicName, { create: false }));
  // The same count again is a retry.
  if (partitions < topic.partitions) {
    throw invalid(`The topic has ${topic.partitions} partitions, and their number can only grow`, 422);
  }
  await wakeSubscriptions(broker, await growTopic(broker, topic, partitions));
  return NO_CONTENT;
}

async function terminate(broker: Broker, topic: Topic, partitions: readonly Partition[]): Promise<object[]> {
  const ids = await mapAll(partitions, async (partition) => {
    const head = await terminateHead(broker, partition);
    if (head === undefined) throw topicNotFound(topic.name);
    return lastId(broker, topic, partition, head);
  });
  await wakeSubscriptions(broker, topic);
  return ids;
}

async function terminateOne(broker: Broker, call: Call): Promise<Reply> {
  const resolved = await resolvePersistent(broker, call);
  return json((await terminate(broker, resolved.topic, [onePartition(resolved)]))[0]);
}

async function terminateAll(broker: Broker, call: Call): Promise<Reply> {
  const topic = requirePartitioned(await resolvePersistent(broker, call));
  return json(Object.fromEntries((await terminate(broker, topic, partitionsOf(topic))).entries()));
}

const access = { topic: ['admin'] } as const;
const REMOVER = { method: 'DELETE', access, deniedStatus: 403 } as const;

export const TOPIC_ROUTES: readonly Route[] = [
  { ...REMOVER, path: ADMIN_TOPIC, handle: (broker, call) => remove(broker, call, false) },
  { ...REMOVER, path: `${ADMIN_TOPIC}/partitions`, handle: (broker, call) => remove(broker, call, true) },
  { method: 'POST', path: `${ADMIN_TOPIC}/partitions`, access, deniedStatus: 403, handle: addPartitions },
  { method: 'POST', path: `${ADMIN_TOPIC}/terminate`, access, handle: terminateOne },
  { method: 'POST', path: `${ADMIN_TOPIC}/terminate/partitions`, access, handle: terminateAll },
];
