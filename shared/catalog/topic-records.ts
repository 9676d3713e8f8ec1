import type { Broker } from '../broker.ts';
import { MAX_CLOCK_SKEW_MS } from '../settings.ts';
import { BrokerError } from '../wire/errors.ts';
import { fullName, namespaceOf, type TopicName } from '../wire/names.ts';
import { CATALOG_WORK, listRecords, TOMBSTONE_MS, unfinished, type Place } from './records.ts';
import type { Topic } from './types.ts';

export const TOPICS_PREFIX = 'cat#topics#';
export const INCARNATION_PREFIX = 'cat#topic#';

// A partition's head takes 1,000 writes a second, so this is a thousand times what a topic can use.
export const LEDGERS_PER_MS = 1_000;

/**
 * What a topic's name stands for. It goes from `creating` to `ready` once its heads exist, and from
 * `deleting` to `deleted` once its clients and data have gone. Anyone may finish either step.
 */
export interface TopicRecord {
  readonly state: 'creating' | 'ready' | 'deleting' | 'deleted';
  readonly topic: Topic;
  /** Heads up to this count may exist, and are not in use yet. */
  readonly growingTo?: number;
  /** Names a change that heads, cursors and replication may not have heard of. */
  readonly unsettled?: string;
  /** Once deleted: the lowest `ledgerBase` for the next topic of this name. */
  readonly nextLedgerBase?: number;
}

/** Finds a topic by its id, and outlives it for a second clean-up. */
export interface Incarnation {
  readonly name: TopicName;
  readonly retired?: { readonly topic: Topic; readonly atMs: number };
}

export function topicPlace(name: TopicName): Place<TopicRecord> {
  return {
    key: { pk: TOPICS_PREFIX + namespaceOf(name), sk: fullName(name) },
    schedule({ state, growingTo, unsettled, nextLedgerBase = 0 }, broker) {
      if (state === 'deleted') {
        return { work: 'expire', workAt: Math.ceil(nextLedgerBase / LEDGERS_PER_MS) + TOMBSTONE_MS };
      }
      return state !== 'ready' || growingTo || unsettled ? unfinished(broker) : undefined;
    },
  };
}

export function incarnationPlace(topicId: string): Place<Incarnation> {
  return {
    key: { pk: INCARNATION_PREFIX + topicId, sk: 'name' },
    schedule: ({ retired }, broker) =>
      retired && { work: CATALOG_WORK, workAt: retired.atMs + broker.settings.timing.outliveMs },
  };
}

export async function listTopicRecords(broker: Broker, namespace: string): Promise<TopicRecord[]> {
  const records = await listRecords<TopicRecord>(broker, TOPICS_PREFIX + namespace);
  return [...records.values()].filter(({ state }) => state !== 'deleted');
}

export function isLive(
  record: TopicRecord | undefined,
): record is TopicRecord & { state: 'creating' | 'ready' } {
  return record?.state === 'creating' || record?.state === 'ready';
}

export function tombstoneOf(broker: Broker, topic: Topic): TopicRecord {
  const lifetimeMs = Math.max(0, Math.ceil(broker.clock.now() - topic.createdAtMs)) + 2 * MAX_CLOCK_SKEW_MS;
  return {
    state: 'deleted',
    topic: { ...topic, policies: {} },
    nextLedgerBase: topic.ledgerBase + lifetimeMs * LEDGERS_PER_MS,
  };
}

export function topicNotFound(name: TopicName, hint: string = ''): BrokerError {
  return new BrokerError('TopicNotFound', `Topic ${fullName(name)} does not exist${hint}`);
}
