/** A topic's watchers. Each has one item, written as it joins and never for a message. */
import type { Broker } from '../broker.ts';
import type { Principal } from '../catalog/types.ts';
import { mapAll } from '../concurrency.ts';
import type { Item, Key } from '../ports.ts';
import { CONNECTION_ITEM_LIFETIME_MS } from '../subscriptions/connections.ts';
import { assertReadable, EXISTS, FORMAT_VERSION, queryAll } from '../table.ts';
import { deleteTally, freePlace, takePlace } from './tally.ts';

export interface Watcher {
  readonly connectionId: string;
  readonly principal: Principal;
  readonly joinedAtMs: number;
  readonly onlyPartition?: number;
  /** How many logs the topic had when it joined. On a later one it is live from the start. */
  readonly logs: number;
  /** By partition, once it has caught up there: the index from which the shared cursor serves it. */
  readonly liveFrom: Readonly<Record<number, number>>;
}

const LIVE_PREFIX = 'live';

function watcherKey(topicId: string, connectionId: string): Key {
  return { pk: `watch#${topicId}`, sk: connectionId };
}

function watcherOf(item: Item): Watcher {
  assertReadable(item);
  const live = Object.entries(item).filter(([name]) => name.startsWith(LIVE_PREFIX));
  return {
    connectionId: item.sk,
    principal: { role: item.role as string, expiresAtMs: item.expiresAtMs as number | undefined },
    joinedAtMs: (item.workAt as number) - CONNECTION_ITEM_LIFETIME_MS,
    onlyPartition: item.onlyPartition as number | undefined,
    logs: item.logs as number,
    liveFrom: Object.fromEntries(
      live.map(([name, index]) => [name.slice(LIVE_PREFIX.length), index as number]),
    ),
  };
}

/** Undefined while it is catching up, or if it watches another partition. */
export function liveIndex({ onlyPartition, logs, liveFrom }: Watcher, partition: number): number | undefined {
  return liveFrom[partition] ?? (onlyPartition === undefined && partition >= logs ? 0 : undefined);
}

/** Throws the refusal if the topic has no room. */
export async function addWatcher(
  broker: Broker,
  topicId: string,
  watcher: Omit<Watcher, 'liveFrom' | 'joinedAtMs'>,
): Promise<void> {
  const { connectionId, principal, onlyPartition, logs } = watcher;
  await takePlace(broker, topicId, async () => (await listWatchers(broker, topicId)).length);
  const workAt = broker.clock.now() + CONNECTION_ITEM_LIFETIME_MS;
  await broker.table.put({
    ...watcherKey(topicId, connectionId),
    v: FORMAT_VERSION,
    ...principal,
    onlyPartition,
    logs,
    work: 'expire',
    workAt,
  });
}

export async function findWatcher(
  broker: Broker,
  topicId: string,
  connectionId: string,
): Promise<Watcher | undefined> {
  const item = await broker.table.get(watcherKey(topicId, connectionId));
  return item && watcherOf(item);
}

export async function markLive(
  broker: Broker,
  topicId: string,
  connectionId: string,
  partition: number,
  index: number,
): Promise<void> {
  await broker.table.update(
    watcherKey(topicId, connectionId),
    { setIfAbsent: { [LIVE_PREFIX + partition]: index } },
    EXISTS,
  );
}

export async function listWatchers(broker: Broker, topicId: string): Promise<Watcher[]> {
  return (await queryAll(broker.table, { pk: watcherKey(topicId, '').pk })).map(watcherOf);
}

export async function hasWatchers(broker: Broker, topicId: string): Promise<boolean> {
  let after: string | undefined;
  do {
    const page = await broker.table.query({ pk: watcherKey(topicId, '').pk, limit: 1, after });
    if (page.items.length > 0) return true;
    after = page.next;
  } while (after !== undefined);
  return false;
}

export async function removeWatcher(broker: Broker, topicId: string, connectionId: string): Promise<void> {
  // A post's 410 and the `$disconnect` may both come here, and only one frees the place.
  if (await broker.table.delete(watcherKey(topicId, connectionId), EXISTS)) await freePlace(broker, topicId);
}

/** A watcher that cannot be served is closed, never passed over: it comes back with its tokens and misses nothing. */
export async function dismiss(broker: Broker, topicId: string, connectionId: string): Promise<void> {
  await broker.gateway.close(connectionId);
  await removeWatcher(broker, topicId, connectionId);
}

export async function dismissAll(broker: Broker, topicId: string): Promise<void> {
  await mapAll(await listWatchers(broker, topicId), ({ connectionId }) =>
    dismiss(broker, topicId, connectionId),
  );
  await deleteTally(broker, topicId);
}
