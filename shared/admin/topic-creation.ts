import * as v from 'valibot';
import { holdsAny } from '../auth/authorize.ts';
import type { Broker } from '../broker.ts';
import { createTopic } from '../catalog/create-topic.ts';
import { requireNamespace } from '../catalog/namespaces.ts';
import { mayHavePartitions, resolveTopic } from '../catalog/topics.ts';
import { all } from '../concurrency.ts';
import {
  ADMIN_TOPIC,
  ANY_ACTION,
  flag,
  json,
  jsonBody,
  NO_CONTENT,
  type Call,
  type Reply,
  type Route,
} from '../http/route.ts';
import { BrokerError } from '../wire/errors.ts';
import { MAX_PARTITIONS } from '../wire/limits.ts';
import { fullName, splitPartition } from '../wire/names.ts';
import { FIELDS, INTEGER, invalid, refuseUnknown } from './input.ts';
import { finishAnyDeletion } from './topic-deletion.ts';
import { unless } from './unless.ts';

/** Pulsar's Java client sends the object when it has properties to go with the count. */
const PARTITION_COUNT = v.union(
  [
    INTEGER,
    v.pipe(
      v.strictObject({
        partitions: INTEGER,
        properties: v.nullish(v.strictObject({})),
        deleted: v.optional(v.literal(false)),
      }),
      v.transform(({ partitions }) => partitions),
    ),
  ],
  'must be the number of partitions. Geminga keeps no properties on topics.',
);

export function readPartitionCount(call: Call): number {
  const count = jsonBody(call, PARTITION_COUNT);
  if (count < 1 || count > MAX_PARTITIONS) {
    throw invalid(`The number of partitions must be from 1 to ${MAX_PARTITIONS}, not ${count}`, 406);
  }
  return count;
}

async function create(broker: Broker, call: Call, partitions: number): Promise<Reply> {
  await all([requireNamespace(broker, call.namespace), finishAnyDeletion(broker, call.topicName)]);
  const { topic, created } = await createTopic(broker, call.topicName, partitions);
  if (created) return NO_CONTENT;
  const shape = topic.partitions === 0 ? 'without partitions' : `with ${topic.partitions} partitions`;
  throw new BrokerError('AlreadyExists', `Topic ${fullName(topic.name)} already exists, ${shape}`);
}

async function createPlain(broker: Broker, call: Call): Promise<Reply> {
  const name = call.topicName;
  refuseUnknown(jsonBody(call, v.nullish(FIELDS, {})), () => false);
  if (splitPartition(name).partition === undefined) return create(broker, call, 0);
  if ((await unless(resolveTopic(broker, name, { create: false }), 'TopicNotFound')) === undefined) {
    throw invalid(`${fullName(name)} is named like a partition, and no topic has that partition`);
  }
  throw new BrokerError('AlreadyExists', `Partition ${fullName(name)} already exists`);
}

async function createPartitioned(broker: Broker, call: Call): Promise<Reply> {
  const partitions = readPartitionCount(call);
  if (!mayHavePartitions(call.topicName))
    throw invalid('The name of a partitioned topic may not hold "-partition-"');
  return create(broker, call, partitions);
}

async function getPartitions(broker: Broker, call: Call): Promise<Reply> {
  const { principal, namespace, topicName } = call;
  const create =
    flag(call, 'checkAllowAutoCreation') &&
    (await holdsAny(broker, principal, ['produce', 'consume', 'admin'], namespace, topicName));
  const { topic, onlyPartition } = await resolveTopic(broker, topicName, { create });
  return json({ partitions: onlyPartition === undefined ? topic.partitions : 0 });
}

const CREATOR = { method: 'PUT', access: { topic: ['admin'] }, deniedStatus: 403 } as const;

export const TOPIC_CREATION_ROUTES: readonly Route[] = [
  { ...CREATOR, path: ADMIN_TOPIC, handle: createPlain },
  { ...CREATOR, path: `${ADMIN_TOPIC}/partitions`, handle: createPartitioned },
  { method: 'GET', path: `${ADMIN_TOPIC}/partitions`, access: { topic: ANY_ACTION }, handle: getPartitions },
];
