import type { Broker } from '../broker.ts';
import type { ResolvedTopic, Topic } from '../catalog/types.ts';
import { mapAll } from '../concurrency.ts';
import { tailOf } from '../log/head.ts';
import { partitionsOf } from '../log/partitions.ts';
import { positionAtTime } from '../log/search.ts';
import type { Head, Partition, Position } from '../log/types.ts';
import { closeWith } from '../sockets/reply.ts';
import { dismissAll } from '../watchers/audience.ts';
import { BrokerError, hasCode } from '../wire/errors.ts';
import type { CursorRef, SeekTarget } from '../wire/extension.ts';
import { checkSubscriptionName, fullName, quote } from '../wire/names.ts';
import { nthUnacked } from './backlog.ts';
import { cursorId, cursorOf, cursorsOf, partitionOf } from './cursor.ts';
import {
  backlogChanged,
  blankSubscription,
  bumpHeads,
  coversAll,
  extend,
  refuseReservedName,
  removeSubscription,
  wakeCursors,
} from './lifecycle.ts';
import { locate, requireHead, withOrigins } from './origins.ts';
import { WATCHERS_SUBSCRIPTION } from './own-names.ts';
import { retireHoldings } from './pool.ts';
import { dropClosed } from './presence.ts';
import { forgetRedrives } from './redrive.ts';
import { covers } from './routing.ts';
import { signal } from './signal.ts';
import type { DropReason } from './state.ts';
import { changeSubscription, listSubscriptions, requireSubscription, subscriptionNotFound } from './store.ts';
import type { Member, Subscription } from './types.ts';
import { viewCursor } from './view.ts';

function requirePersistent({ name }: Topic): void {
  if (!name.persistent)
    throw new BrokerError(
      'NotAllowed',
      `${fullName(name)} stores nothing, so its subscriptions have no position.`,
    );
}

async function requireOn(
  broker: Broker,
  { topic, onlyPartition }: ResolvedTopic,
  name: string,
): Promise<Subscription> {
  if (name === WATCHERS_SUBSCRIPTION) refuseReservedName(name);
  const subscription = await requireSubscription(broker, topic, name);
  if (onlyPartition !== undefined && !covers(subscription, onlyPartition))
    throw subscriptionNotFound(topic, name);
  return subscription;
}

export async function createSubscription(
  broker: Broker,
  target: ResolvedTopic,
  name: string,
  to: SeekTarget,
): Promise<void> {
  const { topic } = target;
  checkSubscriptionName(name);
  refuseReservedName(name);
  requirePersistent(topic);
  const ours = new Set<string>();
  const created = await changeSubscription(broker, topic.id, name, async (current) => {
    if (current !== undefined && ours.has(current.id)) return 'keep';
    if (current !== undefined && coversAll(current, target)) {
      throw new BrokerError(
        'AlreadyExists',
        `Subscription ${quote(name)} already exists on ${fullName(topic.name)}`,
      );
    }
    const next = await extend(
      broker,
      current ?? (await blankSubscription(broker, topic, name, true)),
      target,
      to,
    );
    if (current === undefined) ours.add(next.id);
    return next;
  });
  try {
    await bumpHeads(broker, target);
  } catch (error) {
    if (hasCode(error, 'TopicNotFound'))
      await removeSubscription(broker, created!, topic.partitions, () => true);
    throw error;
  }
  await backlogChanged(broker, target);
}

export interface DeleteOptions {
  readonly force: boolean;
  /** The consumer that asks: it does not count as connected, and its socket is left to the caller. */
  readonly by?: string;
  readonly onlyPartition?: number;
}

export async function deleteSubscription(
  broker: Broker,
  topic: Topic,
  name: string,
  options: DeleteOptions,
): Promise<void> {
  const { force, by, onlyPartition } = options;
  const target = { topic, onlyPartition };
  const subscription = await requireOn(broker, target, name);
  const affected = ({ members }: Subscription): Member[] =>
    members.filter(
      (member) => onlyPartition === undefined || (member.onlyPartition ?? onlyPartition) === onlyPartition,
    );
  if (!force)
    await dropClosed(
      broker,
      subscription,
      affected(subscription).filter(({ id }) => id !== by),
    );
  const allow = (current: Subscription): true => {
    if (force || affected(current).every(({ id }) => id === by)) return true;
    throw new BrokerError(
      'PreconditionFailed',
      `Subscription ${quote(name)} has connected consumers. Close them, or force it.`,
    );
  };
  const rest = (current: Subscription): number[] =>
    onlyPartition === undefined
      ? []
      : cursorsOf(topic, current)
          .map(({ partition }) => partition)
          .filter((number) => number !== onlyPartition);
  let evicted: Member[] = [];
  const narrowed = await changeSubscription(broker, topic.id, name, (current) => {
    if (current?.id !== subscription.id || rest(current).length === 0 || !allow(current)) return 'keep';
    evicted = affected(current);
    // The origin stays, so that subscribing to this partition again begins a new epoch.
    const origins = { [onlyPartition!]: { epoch: 0 }, ...current.origins };
    return {
      ...current,
      origins,
      partitions: rest(current),
      members: current.members.filter((member) => !evicted.includes(member)),
    };
  });
  if (narrowed !== undefined && rest(narrowed).length > 0) await wakeCursors(broker, { topic }, narrowed);
  else
    evicted = [...((await removeSubscription(broker, subscription, topic.partitions, allow))?.members ?? [])];
  const why = new BrokerError('SubscriptionNotFound', `Subscription ${quote(name)} has been deleted.`);
  await closeAll(
    broker,
    evicted.filter(({ id }) => id !== by),
    why,
  );
  await bumpHeads(broker, target);
  await backlogChanged(broker, target);
}

async function closeAll(broker: Broker, members: readonly Member[], why: BrokerError): Promise<void> {
  await mapAll(
    members.filter(({ sink }) => sink === undefined),
    ({ id, frames }) => closeWith(broker, id, why, frames !== 'plain'),
  );
}

/** For a topic whose heads are gone. Safe to repeat. */
export async function dropSubscriptions(broker: Broker, topic: Topic): Promise<void> {
  await mapAll(await listSubscriptions(broker, topic), (subscription) =>
    dropSubscription(broker, subscription, topic.partitions),
  );
  await forgetRedrives(broker, topic);
}

export async function dropSubscription(
  broker: Broker,
  subscription: Subscription,
  logs: number,
): Promise<void> {
  const why = new BrokerError('TopicNotFound', `${subscription.topic} has been deleted.`);
  // Closed first, since the item is the only record of who is connected. A pattern has its other topics.
  const close = ({ members }: Subscription): Promise<void> =>
    closeAll(
      broker,
      members.filter(({ byPattern }) => !byPattern),
      why,
    );
  await close(subscription);
  await mapAll(
    subscription.members.filter(({ byPattern }) => byPattern),
    (member) => retireHoldings(broker, member, subscription.id),
  );
  if (subscription.name === WATCHERS_SUBSCRIPTION) await dismissAll(broker, subscription.topicId);
  const removed = await removeSubscription(broker, subscription, logs, () => true);
  if (removed !== undefined && removed.version > subscription.version) await close(removed);
}

/** After partitions are added or the topic is terminated. */
export async function wakeSubscriptions(broker: Broker, topic: Topic): Promise<void> {
  const attended = (await listSubscriptions(broker, topic)).filter(({ members }) => members.length > 0);
  await mapAll(attended, (subscription) => wakeCursors(broker, { topic }, subscription), 4);
}

export interface Sought {
  /** The target lay before the oldest message kept. */
  readonly trimmed: boolean;
  readonly cursors: readonly CursorRef[];
}

/** The stored origin is the pin: from then on the trimmer keeps what it points at, or has taken it already. */
export async function seek(
  broker: Broker,
  target: ResolvedTopic,
  name: string,
  to: SeekTarget,
): Promise<Sought> {
  const { topic } = target;
  requirePersistent(topic);
  const found = await requireOn(broker, target, name);
  const starts = await locate(
    broker,
    topic,
    cursorsOf(topic, found, target.onlyPartition).map(partitionOf),
    to,
  );
  const moved = (await changeSubscription(broker, topic.id, name, (current) => {
    if (current?.id !== found.id) throw subscriptionNotFound(topic, name);
    return { ...current, origins: withOrigins(current.origins, starts, () => false) };
  }))!;
  const heads = await bumpHeads(broker, target);
  await wakeCursors(broker, target, moved);
  if (moved.durable) await backlogChanged(broker, target);
  return {
    trimmed: [...starts].some(
      ([number, { trimmed, position }]) =>
        trimmed || (position?.slot ?? Infinity) < heads.get(number)!.start.slot,
    ),
    cursors: [...starts.keys()].map((number) => ({
      cursor: cursorId(cursorOf(moved, number)),
      epoch: moved.origins[number]!.epoch,
    })),
  };
}

/** Makes a cursor give up everything before a position. */
export async function dropBefore(
  broker: Broker,
  subscription: Subscription,
  partition: number,
  position: Position,
  reason: DropReason,
): Promise<void> {
  const { slot, index, bytes } = position;
  const epoch = subscription.origins[partition]?.epoch ?? 0;
  const commands = [
    { kind: 'look', version: subscription.version },
    { kind: 'drop', epoch, reason, slot, index, bytes },
  ] as const;
  await signal(broker, cursorOf(subscription, partition), commands, { dispatch: 'queue' });
}

async function dropOnEach(
  broker: Broker,
  target: ResolvedTopic,
  name: string,
  reason: DropReason,
  positionOn: (subscription: Subscription, partition: Partition, head: Head) => Promise<Position | undefined>,
): Promise<void> {
  const { topic } = target;
  requirePersistent(topic);
  const subscription = await requireOn(broker, target, name);
  await mapAll(
    partitionsOf(topic, target.onlyPartition).filter(({ number }) => covers(subscription, number)),
    async (partition) => {
      const position = await positionOn(subscription, partition, await requireHead(broker, topic, partition));
      if (position !== undefined) await dropBefore(broker, subscription, partition.number, position, reason);
    },
  );
  await backlogChanged(broker, target);
}

/** Gives up the oldest unacknowledged messages, that many on each partition. */
export function skip(
  broker: Broker,
  target: ResolvedTopic,
  name: string,
  count: number | 'all',
): Promise<void> {
  return dropOnEach(broker, target, name, 'skipped', async (subscription, partition, head) => {
    if (count === 'all' || count >= head.nextIndex) return tailOf(head);
    if (count < 1) return undefined;
    return (
      await nthUnacked(
        broker,
        await viewCursor(broker, target.topic, subscription, partition.number, head),
        count,
        true,
      )
    )?.next;
  });
}

/** Gives up the messages published before a time. */
export function expire(
  broker: Broker,
  target: ResolvedTopic,
  name: string,
  olderThanMs: number,
): Promise<void> {
  return dropOnEach(
    broker,
    target,
    name,
    'expired',
    async (_, partition, head) => (await positionAtTime(broker, partition, head, olderThanMs)).position,
  );
}
