import type { Broker } from '../broker.ts';
import type { CacheSpec } from '../caches.ts';
import type { Job, Key } from '../ports.ts';
import type { Timing } from '../settings.ts';
import { assertReadable, equals, EXISTS, FORMAT_VERSION } from '../table.ts';
import type { ErrorBody } from '../wire/errors.ts';
import { packJson, unpackJson } from './packing.ts';
import type { Member, SubscriptionType } from './types.ts';

/** The gateway's two hours, and a margin. After it, a connection's items are left-overs. */
export const CONNECTION_ITEM_LIFETIME_MS = 130 * 60_000;
/** Connections with a pattern, which the sweeper matches against new topics. */
export const PATTERN_LIST = 'pattern';

/** A connection's place in one topic's subscription. */
export interface Attachment {
  readonly topicId: string;
  readonly topic: string;
  readonly ledgerBase: number;
  /** As it was when the connection joined. */
  readonly partitions: number;
  readonly onlyPartition?: number;
  readonly subscriptionId: string;
  /** The subscription's version that admitted it. */
  readonly version: number;
}

/** A consumer's or reader's connection. */
export interface Connection {
  readonly member: Member;
  readonly subscription: string;
  readonly type: SubscriptionType;
  readonly durable: boolean;
  readonly pattern?: string;
  readonly attachments: readonly Attachment[];
}

export interface ConnectionItem extends Connection {
  /** The handshake is known to have finished. */
  readonly opened: boolean;
  readonly closed: boolean;
  /** How often its topics have changed. */
  readonly revision: number;
  /** Its last heartbeat, or else when `$connect` was about to answer. */
  readonly heardMs: number;
}

/** Where a connection was noticed, in case its own item was never written. */
export interface Sighting {
  readonly topicId: string;
  readonly name: string;
}

export interface ConnectionJob extends Job {
  readonly kind: 'connection.opened' | 'connection.expel' | 'connection.check';
  readonly connectionId: string;
  readonly seen?: Sighting;
  /** Why it is expelled. Without one, it was found gone. */
  readonly error?: ErrorBody;
}

const CONNECTIONS: CacheSpec<Connection> = {
  maxSize: 20_000,
  sizeOf: ({ attachments }) => attachments.length,
};

export function connectionKey(connectionId: string): Key {
  return { pk: `conn#${connectionId}`, sk: '-' };
}

export function connectionIdOf(key: Key): string {
  return key.pk.slice('conn#'.length);
}

export async function createConnection(broker: Broker, connection: Connection): Promise<void> {
  const { id, joinedAtMs } = connection.member;
  await broker.table.put({
    ...connectionKey(id),
    v: FORMAT_VERSION,
    body: packJson(connection),
    revision: 0,
    heardMs: broker.clock.now(),
    work: connection.pattern === undefined ? 'expire' : PATTERN_LIST,
    workAt: joinedAtMs + CONNECTION_ITEM_LIFETIME_MS,
  });
  broker.caches.of(CONNECTIONS).set(id, connection);
}

export async function readConnection(
  broker: Broker,
  connectionId: string,
): Promise<ConnectionItem | undefined> {
  const item = await broker.table.get(connectionKey(connectionId));
  if (item === undefined) return undefined;
  assertReadable(item);
  const connection = unpackJson<Connection>(item.body as Uint8Array);
  broker.caches.of(CONNECTIONS).set(connectionId, connection);
  return {
    ...connection,
    opened: item.opened === true,
    closed: item.closed === true,
    revision: item.revision as number,
    heardMs: item.heardMs as number,
  };
}

/** Whether the gateway's "no such connection" is final, rather than "not yet". */
export function isPastHandshake(
  { opened, heardMs }: ConnectionItem,
  askedAtMs: number,
  timing: Timing,
): boolean {
  return opened || askedAtMs - heardMs > timing.handshakeMs;
}

/** May lack the topics that a pattern has picked up since. */
export async function cachedConnection(
  broker: Broker,
  connectionId: string,
): Promise<Connection | undefined> {
  return broker.caches.of(CONNECTIONS).get(connectionId) ?? readConnection(broker, connectionId);
}

export async function updateConnection(
  broker: Broker,
  connectionId: string,
  set: { readonly opened?: true; readonly heardMs?: number },
): Promise<void> {
  await broker.table.update(connectionKey(connectionId), { set }, EXISTS);
}

/** False if someone else has changed its topics since that revision. */
export async function reviseConnection(
  broker: Broker,
  connection: Connection,
  revision: number,
): Promise<boolean> {
  const set = { body: packJson(connection), revision: revision + 1 };
  return (
    (await broker.table.update(
      connectionKey(connection.member.id),
      { set },
      equals('revision', revision),
    )) !== undefined
  );
}

/** A durable consumer's item stays a little longer, for the acks that its `$disconnect` overtook. */
export async function retireConnection(broker: Broker, { member, durable }: Connection): Promise<void> {
  const key = connectionKey(member.id);
  const workAt = broker.clock.now() + broker.settings.timing.outliveMs;
  if (durable) await broker.table.update(key, { set: { closed: true, work: 'expire', workAt } }, EXISTS);
  else await broker.table.delete(key);
}

export async function expelLater(
  broker: Broker,
  connectionId: string,
  { topicId, name }: Sighting,
  error?: ErrorBody,
): Promise<void> {
  await broker.queue.send<ConnectionJob>({
    kind: 'connection.expel',
    connectionId,
    seen: { topicId, name },
    error,
  });
}
