/** The items that say which object holds which slots. From the start mark to the sealed mark they form a chain. */
import type { Broker } from '../broker.ts';
import type { CacheSpec } from '../caches.ts';
import type { Item } from '../ports.ts';
import { assertReadable, FORMAT_VERSION, sortable } from '../table.ts';
import { Damage } from './damage.ts';
import { objectKey, partitionId, segmentKey } from './keys.ts';
import { queryFirst } from './queries.ts';
import { type Segment, segmentEnd, type SegmentIndex } from './segment-format.ts';
import type { Head, Partition } from './types.ts';

/** Ends the name under which slots that no segment item covers are reported. */
export const UNLISTED = 'unlisted';

// A read-ahead's worth, and as many again for other readers of the partition.
const MAX_RECENT = 32;
const RECENT: CacheSpec<readonly Segment[]> = { maxSize: 512, sizeOf: (segments) => segments.length };

export function segmentItem(partition: Partition, segment: Segment): Item {
  const { start, blocks } = segment;
  return {
    ...segmentKey(partition, start.slot),
    v: FORMAT_VERSION,
    object: segment.key,
    size: segment.sizeBytes,
    crc: segment.checksum,
    index: JSON.stringify({ start, blocks }),
    skipped: segment.skipped.length === 0 ? undefined : new Set(segment.skipped.map(String)),
  };
}

export function parseSegment(item: Item): Segment {
  assertReadable(item);
  return {
    ...(JSON.parse(item.index as string) as SegmentIndex),
    key: item.object as string,
    sizeBytes: Number(item.size),
    checksum: Number(item.crc),
    skipped: item.skipped instanceof Set ? Array.from(item.skipped, Number) : [],
  };
}

/** The segment that holds a slot between the start mark and the sealed mark. Throws `Damage`. */
export async function segmentAt(broker: Broker, partition: Partition, slot: number): Promise<Segment> {
  const holds = (segment: Segment): boolean => segment.start.slot <= slot && slot < segmentEnd(segment).slot;
  const recent = broker.caches.of(RECENT).get(partitionId(partition))?.find(holds);
  if (recent !== undefined) return recent;
  const query = { pk: segmentKey(partition, slot).pk, to: sortable(slot), descending: true };
  const [segment] = (await queryFirst(broker.table, query, 1)).map(parseSegment);
  if (segment === undefined || !holds(segment)) {
    const from = segment === undefined ? 0 : segmentEnd(segment).slot;
    throw new Damage(objectKey('segments', partition, from, UNLISTED), 'has no item in the table');
  }
  keep(broker, partition, [segment]);
  return segment;
}

/** The sealed segments that start at or after a slot, in order. */
export async function segmentsFrom(
  broker: Broker,
  partition: Partition,
  head: Head,
  slot: number,
  limit: number,
): Promise<Segment[]> {
  if (slot >= head.sealedSlot) return [];
  const query = {
    pk: segmentKey(partition, slot).pk,
    from: sortable(slot),
    to: sortable(head.sealedSlot - 1),
  };
  const segments = (await queryFirst(broker.table, query, limit)).map(parseSegment);
  keep(broker, partition, segments.slice(0, MAX_RECENT / 2));
  return segments;
}

/** Only `skipped` ever changes in a segment's item, so a reader looks again before it reports damage. */
export function forgetSegments(broker: Broker, partition: Partition): void {
  broker.caches.of(RECENT).delete(partitionId(partition));
}

function keep(broker: Broker, partition: Partition, segments: readonly Segment[]): void {
  const cache = broker.caches.of(RECENT);
  const others = (cache.get(partitionId(partition)) ?? []).filter(({ key }) =>
    segments.every((s) => s.key !== key),
  );
  cache.set(partitionId(partition), [...segments, ...others].slice(0, MAX_RECENT));
}
