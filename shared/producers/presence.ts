/** The stored trace of a producer's connection, and how to tell whether it is still there. */
import type { Broker } from '../broker.ts';
import type { Topic } from '../catalog/types.ts';
import type { Item, Key } from '../ports.ts';
import { closeWith } from '../sockets/reply.ts';
import { assertReadable, FORMAT_VERSION } from '../table.ts';
import type { BrokerError } from '../wire/errors.ts';
import type { AccessMode } from './options.ts';

export interface Producer {
  readonly name: string;
  readonly connectionId: string;
  readonly role: string;
  readonly address: string;
  readonly connectedAtMs: number;
  readonly accessMode: AccessMode;
  readonly extension: boolean;
  /** Set if it connected by a partition's own name. */
  readonly partition?: number;
  /** Where its messages without a key go, however the topic grows. */
  readonly homePartition: number;
}

// The gateway does not know a connection until its handshake has ended, which is soon after it was stored.
const HANDSHAKE_GRACE_MS = 1_500;
const POLL_MS = 50;

export function producersKey(topic: Topic): string {
  return `prod#${topic.id}`;
}

export function scopeOf(partition: number | undefined): string {
  return String(partition ?? 'all');
}

export function overlaps(a: number | undefined, b: number | undefined): boolean {
  return a === undefined || b === undefined || a === b;
}

export function producerItem(key: Key, producer: Producer): Item {
  return {
    ...key,
    v: FORMAT_VERSION,
    connectionId: producer.connectionId,
    producer: JSON.stringify(producer),
  };
}

export function producerIn(item: Item | undefined): Producer | undefined {
  if (item === undefined) return undefined;
  assertReadable(item);
  return typeof item.producer === 'string' ? (JSON.parse(item.producer) as Producer) : undefined;
}

export function isYoung(broker: Broker, producer: Producer): boolean {
  return broker.clock.now() - producer.connectedAtMs < HANDSHAKE_GRACE_MS;
}

/** A `$disconnect` may be late or lost, so the gateway is asked. `key` is the item that names the producer. */
export async function isConnected(broker: Broker, key: Key, producer: Producer): Promise<boolean> {
  while (!(await broker.gateway.isOpen(producer.connectionId))) {
    if (!isYoung(broker, producer)) return false;
    await broker.clock.sleep(POLL_MS);
    if ((await broker.table.get(key))?.connectionId !== producer.connectionId) return false;
  }
  return true;
}

/** Whether `newcomer` has said that it takes over from `incumbent`, and may. */
export function succeeds(newcomer: Producer, replaces: string | undefined, incumbent: Producer): boolean {
  return incumbent.connectionId === replaces && incumbent.role === newcomer.role;
}

export function expel(broker: Broker, producer: Producer, why: BrokerError): Promise<void> {
  return closeWith(broker, producer.connectionId, why, producer.extension);
}
