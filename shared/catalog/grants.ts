import type { Broker } from '../broker.ts';
import { fullName, namespaceOf, splitPartition, type TopicName } from '../wire/names.ts';
import type { Namespace } from './namespaces.ts';
import { listRecords, type Place } from './records.ts';
import type { Grant } from './types.ts';

/** Kept by name, apart from the topic, so that a role can be granted a topic before it exists. */
export interface TopicGrants {
  /** Grants made in another incarnation of the namespace count for nothing. */
  readonly namespaceId: string;
  readonly grants: readonly Grant[];
}

export function grantsKey(namespace: string): string {
  return `cat#grants#${namespace}`;
}

/** A partition has its topic's grants. */
export function topicGrantsPlace(name: TopicName): Place<TopicGrants> {
  return { key: { pk: grantsKey(namespaceOf(name)), sk: fullName(splitPartition(name).parent) } };
}

export function grantsIn(
  namespace: Namespace | undefined,
  record: TopicGrants | undefined,
): readonly Grant[] {
  return record !== undefined && record.namespaceId === namespace?.id ? record.grants : [];
}

/** By the topics' full names. */
export async function listTopicGrants(
  broker: Broker,
  name: string,
  namespace: Namespace,
): Promise<[string, readonly Grant[]][]> {
  const records = await listRecords<TopicGrants>(broker, grantsKey(name));
  return [...records].flatMap(([topic, record]) =>
    record.namespaceId === namespace.id ? [[topic, record.grants] as [string, readonly Grant[]]] : [],
  );
}
