import type { Broker } from '../broker.ts';
import type { CacheSpec } from '../caches.ts';
import type { Partition } from '../log/types.ts';
import { namespaceOf, splitPartition, type TopicName } from '../wire/names.ts';
import { createTopic, finishCreation } from './create-topic.ts';
import { findScope, namespaceNotFound } from './namespaces.ts';
import { layerPolicies } from './policies.ts';
import { readRecord } from './records.ts';
import { incarnationPlace, isLive, listTopicRecords, topicNotFound, topicPlace } from './topic-records.ts';
import type { ResolvedTopic, Topic } from './types.ts';

const BY_PARTITION: CacheSpec<{ readonly topic: Topic; readonly configVersion: number }> = {
  maxSize: 10_000,
};
const NAME_BY_ID: CacheSpec<TopicName> = { maxSize: 10_000 };

/** Fresh. `name` has no partition suffix. A half-created topic is finished first. */
export async function findTopic(broker: Broker, name: TopicName): Promise<Topic | undefined> {
  const record = await readRecord(broker, topicPlace(name));
  return record && finishCreation(broker, record);
}

/** With `cached`, a topic that exists may be stale for `policyCacheMs`. An absence never is. */
export async function resolveTopic(
  broker: Broker,
  name: TopicName,
  { create, cached = false }: { readonly create: boolean; readonly cached?: boolean },
): Promise<ResolvedTopic> {
  const { parent, partition } = splitPartition(name);
  const has = (partitions: number): boolean => partition === undefined || partition < partitions;
  const known = await readRecord(broker, topicPlace(parent), { fresh: !cached });
  let topic = known?.state === 'ready' && has(known.topic.partitions) ? known.topic : undefined;
  topic ??= cached ? await findTopic(broker, parent) : known && (await finishCreation(broker, known));

  if (topic === undefined) {
    if (!create) throw topicNotFound(name);
    ({ topic } = await createTopic(broker, parent, await partitionsOnFirstUse(broker, name)));
  }
  if (!has(topic.partitions)) throw topicNotFound(name, `: its topic has ${topic.partitions} partitions`);
  return partition === undefined ? { topic } : { topic, onlyPartition: partition };
}

/** How many partitions a missing topic would be made with. Throws if using this name would not make it. */
export async function partitionsOnFirstUse(broker: Broker, name: TopicName): Promise<number> {
  const { parent, partition = -1 } = splitPartition(name);
  const { namespace } = await findScope(broker, namespaceOf(name));
  if (namespace === undefined) throw namespaceNotFound(namespaceOf(name), 'TopicNotFound');
  const policy = layerPolicies(broker, namespace.policies).autoTopicCreation;
  if (!policy.allowed) throw topicNotFound(name, ', and its namespace does not create topics on first use');
  const partitions = mayHavePartitions(parent) ? policy.partitions : 0;
  if (partition >= partitions) throw topicNotFound(name, '. Create the partitioned topic first.');
  return partitions;
}

/** Pulsar's rule, which keeps partitions' names unambiguous. */
export function mayHavePartitions(name: TopicName): boolean {
  return !name.local.includes('-partition-');
}

/** The topic as of that head's config version or later. Throws TopicNotFound if it has been deleted. */
export async function topicAt(
  broker: Broker,
  topic: Topic,
  partition: Partition,
  configVersion: number,
): Promise<Topic> {
  const cache = broker.caches.of(BY_PARTITION);
  const key = `${partition.topicId}#${partition.number}`;
  const cached = cache.get(key);
  if (cached?.configVersion === configVersion) return cached.topic;
  const record = await readRecord(broker, topicPlace(topic.name));
  if (!isLive(record) || record.topic.id !== topic.id) throw topicNotFound(topic.name);
  cache.set(key, { topic: record.topic, configVersion });
  return record.topic;
}

/** Fresh. Undefined from the moment that its deletion begins, and then for good. */
export async function topicById(broker: Broker, topicId: string): Promise<Topic | undefined> {
  const names = broker.caches.of(NAME_BY_ID);
  const name = names.get(topicId) ?? (await readRecord(broker, incarnationPlace(topicId)))?.name;
  if (name === undefined) return undefined;
  names.set(topicId, name);
  const record = await readRecord(broker, topicPlace(name));
  return isLive(record) && record.topic.id === topicId ? record.topic : undefined;
}

/** Both persistent and non-persistent, by full name. Those still being created are left out. */
export async function listTopics(broker: Broker, namespace: string): Promise<Topic[]> {
  const records = await listTopicRecords(broker, namespace);
  return records.filter(({ state }) => state === 'ready').map(({ topic }) => topic);
}
