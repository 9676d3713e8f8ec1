import type { Broker } from '../broker.ts';
import type { CacheSpec } from '../caches.ts';
import type { Topic } from '../catalog/types.ts';
import { partitionsOf } from '../log/partitions.ts';
import type { Partition } from '../log/types.ts';
import type { Key } from '../ports.ts';
import { ABSENT, assertReadable, equals, FORMAT_VERSION } from '../table.ts';
import { packState, unpackState } from './packing.ts';
import { covers } from './routing.ts';
import { initialState, type CursorState, type Effect } from './state.ts';
import type { Subscription } from './types.ts';

/** Names a subscription's cursor on one partition. It travels in jobs. */
export interface Cursor {
  readonly topicId: string;
  readonly name: string;
  readonly subscriptionId: string;
  readonly partition: number;
}

/** Enough to find a cursor's items. */
export type CursorName = Pick<Cursor, 'subscriptionId' | 'partition'>;

export interface Stored {
  readonly version: number;
  readonly state: CursorState;
  readonly packed: Uint8Array;
  readonly outbox: readonly Effect[];
}

const STATES: CacheSpec<Stored> = { maxSize: 200_000, sizeOf: ({ state }) => state.rows.length + 20 };

export function cursorOf(
  { topicId, name, id }: Pick<Subscription, 'topicId' | 'name' | 'id'>,
  partition: number,
): Cursor {
  return { topicId, name, subscriptionId: id, partition };
}

export function cursorsOf(topic: Topic, subscription: Subscription, onlyPartition?: number): Cursor[] {
  if (!topic.name.persistent) return [];
  return partitionsOf(topic, onlyPartition)
    .filter(({ number }) => covers(subscription, number))
    .map(({ number }) => cursorOf(subscription, number));
}

export function partitionOf(cursor: Cursor): Partition {
  return { topicId: cursor.topicId, number: cursor.partition };
}

/** Also its name in the extension's frames. */
export function cursorId(cursor: CursorName): string {
  return `${cursor.subscriptionId}#${cursor.partition}`;
}

export function inboxKey(cursor: Cursor): Key {
  return { pk: `inbox#${cursorId(cursor)}`, sk: '-' };
}

export function stateKey(cursor: CursorName): Key {
  return { pk: `state#${cursorId(cursor)}`, sk: '-' };
}

/** The state first, so that whoever can ring the cursor can also commit it. */
export async function createCursor(broker: Broker, cursor: Cursor): Promise<void> {
  await broker.table.put(
    { ...stateKey(cursor), v: FORMAT_VERSION, version: 0, body: packState(initialState()) },
    ABSENT,
  );
  await broker.table.put({ ...inboxKey(cursor), v: FORMAT_VERSION, done: 0 }, ABSENT);
}

export function cachedState(broker: Broker, cursor: Cursor): Stored | undefined {
  return broker.caches.of(STATES).get(cursorId(cursor));
}

export async function readState(broker: Broker, cursor: CursorName): Promise<Stored | undefined> {
  const item = await broker.table.get(stateKey(cursor));
  if (item === undefined) return undefined;
  assertReadable(item);
  const packed = item.body as Uint8Array;
  const outbox = JSON.parse((item.outbox as string | undefined) ?? '[]') as Effect[];
  const stored = { version: item.version as number, state: unpackState(packed), packed, outbox };
  broker.caches.of(STATES).set(cursorId(cursor), stored);
  return stored;
}

/** False unless the stored version is the one before, so it also fails on a deleted cursor. */
export async function commitState(broker: Broker, cursor: Cursor, next: Stored): Promise<boolean> {
  const { version, packed, outbox } = next;
  const item = {
    ...stateKey(cursor),
    v: FORMAT_VERSION,
    version,
    body: packed,
    outbox: outbox.length > 0 ? JSON.stringify(outbox) : undefined,
  };
  const committed = await broker.table.put(item, equals('version', version - 1));
  if (committed) broker.caches.of(STATES).set(cursorId(cursor), next);
  return committed;
}
