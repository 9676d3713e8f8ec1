/** Where a limit on age or size cuts a log. */
import type { Broker } from '../broker.ts';
import { Damage, orDamage } from './damage.ts';
import { endOf, startOf } from './entries.ts';
import { tailOf } from './head.ts';
import { findEntry, narrowCold, type Passed } from './search.ts';
import { blockAt, blockStart } from './segment-format.ts';
import { segmentAt } from './segments.ts';
import type { Head, Partition, Position } from './types.ts';

export interface Cut {
  readonly position: Position;
  /** When the limit will cut further with no new messages. */
  readonly nextMs: number;
}

/** Everything before the cut is at least `ageMs` old. */
export async function cutByAge(
  broker: Broker,
  partition: Partition,
  head: Head,
  ageMs: number,
): Promise<Cut> {
  const now = broker.clock.now();
  const passed: Passed = ({ latestMs }) => ageMs === 0 || latestMs <= now - ageMs;
  const entry = await orDamage(findEntry(broker, partition, head, passed));
  if (entry instanceof Damage) {
    return {
      position: await beforeDamage(broker, partition, head, passed),
      nextMs: now + broker.settings.timing.offloadMs,
    };
  }
  return entry === undefined
    ? { position: tailOf(head), nextMs: Infinity }
    : { position: startOf(entry), nextMs: entry.publishTimeMs + ageMs };
}

/** At most `keepBytes` lie after the cut. */
export async function cutBySize(
  broker: Broker,
  partition: Partition,
  head: Head,
  keepBytes: number,
): Promise<Position> {
  const cutBytes = head.totalBytes - keepBytes;
  if (cutBytes <= head.start.bytes) return head.start;
  const passed: Passed = ({ bytes }) => bytes <= cutBytes;
  const entry = await orDamage(findEntry(broker, partition, head, passed));
  if (entry instanceof Damage) return beforeDamage(broker, partition, head, passed);
  if (entry === undefined) return tailOf(head);
  return entry.startBytes < cutBytes ? endOf(entry) : startOf(entry);
}

/** The cut lies in a block that cannot be read, so it is made before that block. */
async function beforeDamage(
  broker: Broker,
  partition: Partition,
  head: Head,
  passed: Passed,
): Promise<Position> {
  const slot = await narrowCold(broker, partition, head, passed);
  if (slot === head.start.slot || slot >= head.sealedSlot) return head.start;
  const segment = await segmentAt(broker, partition, slot);
  const { index, bytes } = blockStart(segment, blockAt(segment, slot));
  return { slot, index, bytes };
}
