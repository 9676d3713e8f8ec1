/** Checks one stored thing by name, and gives it up on an operator's word. */
import { crc32 } from 'node:zlib';
import type { Broker } from '../broker.ts';
import { ABSENT, EXISTS, FORMAT_VERSION } from '../table.ts';
import { BrokerError } from '../wire/errors.ts';
import { cutBlock } from './blocks.ts';
import { clearDamage, Damage, listDamage, orDamage } from './damage.ts';
import { numberOfObject, segmentKey, slotKey } from './keys.ts';
import { commitManifest, fetchManifest, type Manifest } from './manifest.ts';
import { blockStart, checkBlock, type Segment, segmentEnd } from './segment-format.ts';
import { forgetSegments, segmentAt, segmentItem, segmentsFrom, UNLISTED } from './segments.ts';
import { getSlot, loadBody, lostSlot } from './slots.ts';
import type { Head, Partition } from './types.ts';

// Each check can read a whole segment.
const MAX_RECHECKS = 4;

export interface Fault {
  readonly damage: Damage;
  /** The slots to be lost, at most. */
  readonly fromSlot: number;
  readonly toSlot: number;
  /** The messages to be lost, at most. 0 for compacted data, which is a copy. */
  readonly messages: number;
  skip(): Promise<unknown>;
}

/** The blocks that cannot be read, among those that are neither skipped nor wholly below `fromSlot`. */
export async function checkSegment(
  broker: Broker,
  segment: Segment,
  fromSlot: number = 0,
): Promise<{ damage: Damage; numbers: number[] } | undefined> {
  const wanted = [...segment.blocks.entries()].filter(
    ([at, { end }]) => end.slot > fromSlot && !segment.skipped.includes(at),
  );
  if (wanted.length === 0) return undefined;
  const bytes = await broker.bucket.get(segment.key);
  const failed = wanted.flatMap(([number]) => {
    const checked = checkBlock(segment, number, cutBlock(segment, number, bytes));
    return checked instanceof Damage ? [{ number, damage: checked }] : [];
  });
  if (failed[0] !== undefined)
    return { damage: failed[0].damage, numbers: failed.map(({ number }) => number) };
  const intact = segment.skipped.length > 0 || (bytes !== undefined && crc32(bytes) === segment.checksum);
  return intact
    ? undefined
    : { damage: new Damage(segment.key, 'fails its checksum outside its blocks'), numbers: [-1] };
}

/** Undefined if what the name stands for is healthy, or is no longer part of the log. */
export function diagnose(
  broker: Broker,
  partition: Partition,
  head: Head,
  name: string,
): Promise<Fault | undefined> {
  if (name.startsWith('compacted/')) return diagnoseCompacted(broker, partition, head, name);
  return (name.startsWith('segments/') ? diagnoseSegment : diagnoseSlot)(broker, partition, head, name);
}

/** Takes what has been restored or trimmed off the list. True if some damage is still listed. */
export async function recheckDamage(broker: Broker, partition: Partition, head: Head): Promise<boolean> {
  const names = await listDamage(broker, partition);
  let left = names.length;
  for (const name of names.slice(0, MAX_RECHECKS)) {
    if ((await diagnose(broker, partition, head, name)) !== undefined) continue;
    await clearDamage(broker, partition, name);
    left--;
  }
  return left > 0;
}

async function diagnoseSlot(
  broker: Broker,
  partition: Partition,
  head: Head,
  name: string,
): Promise<Fault | undefined> {
  const slot = numberOfObject(name);
  if (slot < head.sealedSlot || slot >= head.nextSlot) return undefined;
  const entry = await getSlot(broker, partition, slot);
  if (entry?.kind === 'void') return undefined;
  const damage =
    entry === undefined ? lostSlot(partition, slot) : await orDamage(loadBody(broker, partition, entry));
  if (!(damage instanceof Damage) || damage.subject !== name) return undefined;
  const set = { v: FORMAT_VERSION, skipped: true };
  return {
    damage,
    fromSlot: slot,
    toSlot: slot + 1,
    messages: entry?.indexCount ?? 0,
    skip: () => broker.table.update(slotKey(partition, slot), { set }),
  };
}

async function diagnoseSegment(
  broker: Broker,
  partition: Partition,
  head: Head,
  name: string,
): Promise<Fault | undefined> {
  const slot = Math.max(numberOfObject(name), head.start.slot);
  if (slot >= head.sealedSlot) return undefined;
  forgetSegments(broker, partition);
  const segment = await orDamage(segmentAt(broker, partition, slot));
  if (segment instanceof Damage) {
    if (!name.endsWith(UNLISTED)) return undefined;
    const end = (await segmentsFrom(broker, partition, head, slot, 1))[0]?.start ?? head.sealed;
    const start =
      slot === head.start.slot
        ? { ...head.start, latestMs: head.trimmedTimeMs }
        : segmentEnd(await segmentAt(broker, partition, slot - 1));
    const blocks = [{ offset: 0, length: 0, checksum: 0, end }];
    const filler = segmentItem(partition, {
      key: name,
      start,
      blocks,
      sizeBytes: 0,
      checksum: 0,
      skipped: [0],
    });
    return {
      damage: segment,
      fromSlot: slot,
      toSlot: end.slot,
      messages: end.index - start.index,
      skip: () => broker.table.put(filler, ABSENT),
    };
  }
  const found = segment.key === name ? await checkSegment(broker, segment, head.start.slot) : undefined;
  if (found === undefined) return undefined;
  const addToSet = { skipped: found.numbers.map(String) };
  const skip = () => broker.table.update(segmentKey(partition, segment.start.slot), { addToSet }, EXISTS);
  const indexAt = (number: number): number => Math.max(head.start.index, blockStart(segment, number).index);
  const messages = found.numbers.reduce((sum, number) => sum + indexAt(number + 1) - indexAt(number), 0);
  return { damage: found.damage, ...spanOf(segment, found.numbers), messages, skip };
}

async function diagnoseCompacted(
  broker: Broker,
  partition: Partition,
  head: Head,
  name: string,
): Promise<Fault | undefined> {
  if (head.compaction === undefined) return undefined;
  const { manifestKey, horizonSlot } = head.compaction;
  const replaceWith = (manifest: Manifest) => async (): Promise<void> => {
    if ((await commitManifest(broker, partition, head, manifest, horizonSlot)) !== undefined) return;
    throw new BrokerError('Unavailable', 'The topic was compacted or trimmed meanwhile. Try again.');
  };
  const manifest = await orDamage(fetchManifest(broker, manifestKey));
  if (manifest instanceof Damage) {
    const skip = replaceWith({ segments: [], horizonBytes: head.start.bytes });
    return name === manifestKey
      ? { damage: manifest, fromSlot: 0, toSlot: horizonSlot, messages: 0, skip }
      : undefined;
  }
  const segment = [...manifest.segments, manifest.merging?.segment].find((each) => each?.key === name);
  const found = segment && (await checkSegment(broker, segment));
  if (segment === undefined || found === undefined) return undefined;
  const skipped = [...segment.skipped, ...found.numbers];
  const skip = replaceWith({
    ...manifest,
    segments: manifest.segments.map((each) => (each === segment ? { ...each, skipped } : each)),
    // A chunk under way is still in the log, and is simply gathered again.
    merging: segment === manifest.merging?.segment ? undefined : manifest.merging,
  });
  return { damage: found.damage, ...spanOf(segment, found.numbers), messages: 0, skip };
}

function spanOf(segment: Segment, numbers: readonly number[]): { fromSlot: number; toSlot: number } {
  return {
    fromSlot: blockStart(segment, Math.min(...numbers)).slot,
    toSlot: blockStart(segment, Math.max(...numbers) + 1).slot,
  };
}
