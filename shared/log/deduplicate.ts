/**
 * Appends each message at most once, by its producer's sequence id, by its idempotency key, or by both.
 * Marks and claims point at a slot before its entry is put, and count only if that put wins. So a crash at
 * any step leaves neither a second copy nor a false duplicate.
 */
import type { Broker } from '../broker.ts';
import { all } from '../concurrency.ts';
import type { Key } from '../ports.ts';
import { BrokerError } from '../wire/errors.ts';
import { indexCount, type Message } from '../wire/message.ts';
import { MAX_ATTEMPTS, outOfAttempts, tryAppend } from './append.ts';
import { type Claim, settleClaims, takeClaims } from './claims.ts';
import { Damage, orDamage } from './damage.ts';
import { assertInTime } from './entries.ts';
import { requireHead, reserveSlot } from './head.ts';
import * as marks from './marks.ts';
import { readSlots } from './read.ts';
import { voidSlot } from './slots.ts';
import type { Deduplicated, Duplicate, Head, Partition } from './types.ts';

// Sets apart writers that have just lost to each other.
const RETRY_JITTER_MS = 20;

export interface Frame {
  /** Absent if only idempotency keys count. */
  readonly producerName?: string;
  /** The frame is refused until this id is stored. */
  readonly previousSequenceId?: number;
  readonly messages: readonly Message[];
}

interface Producer extends marks.Settled {
  readonly key: Key;
}

interface Place {
  readonly slot: number;
  readonly index: number;
}

/** Sequence ids must rise; the chunks of one message share one. Idempotency keys are honoured too. */
export async function appendDeduplicated(
  broker: Broker,
  partition: Partition,
  frame: Frame,
): Promise<Deduplicated> {
  const { producerName, messages } = frame;
  if (producerName !== undefined) checkSequenceIds(messages);
  const key = producerName === undefined ? undefined : marks.markKey(partition, producerName);
  const idempotencyKeys = new Set(messages.flatMap((message) => message.idempotencyKey ?? []));

  const warm = key && idempotencyKeys.size === 0 ? marks.recallMark(broker, key) : undefined;
  if (key && warm && continues(frame, warm.progress)) {
    const appended = await appendMarked(broker, partition, messages, messages, { ...warm, key }, new Map());
    if (appended !== undefined) return { ...appended, duplicates: [] };
  }
  for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
    if (attempt > 0) await broker.clock.sleep(broker.random.fraction() * RETRY_JITTER_MS * 2 ** attempt);
    const [head, mark] = await all([requireHead(broker, partition), key && marks.readMark(broker, key)]);
    const [settled, claims] = await all([
      marks.settleMark(broker, partition, head, mark),
      settleClaims(broker, partition, head, idempotencyKeys),
    ]);
    const result = await appendSettled(broker, partition, head, frame, key && { ...settled, key }, claims);
    assertInTime(broker);
    if (result !== undefined) return result;
  }
  throw outOfAttempts();
}

/** -1 if nothing is stored under this name, or nothing for six hours. */
export async function lastSequenceId(
  broker: Broker,
  partition: Partition,
  producerName: string,
): Promise<number> {
  const key = marks.markKey(partition, producerName);
  const [head, mark] = await all([requireHead(broker, partition), marks.readMark(broker, key)]);
  return (await marks.settleMark(broker, partition, head, mark)).progress.whole;
}

async function appendSettled(
  broker: Broker,
  partition: Partition,
  head: Head,
  { messages, previousSequenceId = -1 }: Frame,
  producer: Producer | undefined,
  claims: ReadonlyMap<string, Claim>,
): Promise<Deduplicated | undefined> {
  if (producer !== undefined && previousSequenceId > producer.progress.begun) {
    throw new BrokerError(
      'OutOfSequence',
      `This frame follows sequence id ${previousSequenceId}, but the last one stored is ` +
        `${producer.progress.whole}. Send the earlier messages first.`,
    );
  }
  const isResent = (message: Message): boolean =>
    producer !== undefined && idOf(message) <= producer.progress.whole;
  const places = new Map<string, Place>([...claims].filter(([, claim]) => claim.stored));
  const taken = new Set(places.keys());
  const dropped: number[] = [];
  const kept = messages.filter((message, at) => {
    const { idempotencyKey } = message;
    const isNew = !isResent(message) && (idempotencyKey === undefined || !taken.has(idempotencyKey));
    if (!isNew) dropped.push(at);
    else if (idempotencyKey !== undefined) taken.add(idempotencyKey);
    return isNew;
  });
  const resent =
    producer && messages.some(isResent) ? await placesInMark(broker, partition, head, producer) : undefined;

  let appended: Omit<Deduplicated, 'duplicates'> | undefined = { head };
  if (kept.length > 0) appended = await appendMarked(broker, partition, messages, kept, producer, claims);
  else if (producer && !messages.every(isResent))
    appended = await moveMarkAlone(broker, partition, messages, producer);
  if (appended === undefined) return undefined;

  const { entry } = appended;
  if (entry !== undefined) {
    for (const [key, index] of keyIndexes(kept, entry.firstIndex))
      places.set(key, { slot: entry.slot, index });
  }
  const duplicates = dropped.map((at): Duplicate => {
    const { idempotencyKey, sequenceId = -1 } = messages[at] ?? {};
    const place =
      (idempotencyKey === undefined ? undefined : places.get(idempotencyKey)) ?? resent?.get(sequenceId);
    return place === undefined ? { at } : { at, slot: place.slot, index: place.index };
  });
  return { ...appended, duplicates };
}

/** Undefined if another writer moved the mark or a claim first, or voided the slot. */
async function appendMarked(
  broker: Broker,
  partition: Partition,
  offered: readonly Message[],
  kept: readonly Message[],
  producer: Producer | undefined,
  claims: ReadonlyMap<string, Claim>,
): ReturnType<typeof tryAppend> {
  let moved: marks.Mark | undefined;
  const appended = await tryAppend(broker, partition, kept, async (slot, firstIndex) => {
    if (producer !== undefined) {
      moved = marks.newMark(broker, slot, producer.progress, progressAfter(producer.progress, offered));
      if (!(await marks.moveMark(broker, producer.key, producer.mark, moved))) return false;
    }
    return takeClaims(broker, partition, slot, keyIndexes(kept, firstIndex), claims);
  });
  if (appended && producer && moved) marks.rememberMark(broker, producer.key, moved);
  return appended;
}

/** Idempotency keys left nothing to store, but the producer's next frame will name this one's last id. */
async function moveMarkAlone(
  broker: Broker,
  partition: Partition,
  messages: readonly Message[],
  producer: Producer,
): Promise<{ head: Head } | undefined> {
  const head = await reserveSlot(broker, partition, 0, 0);
  const progress = progressAfter(producer.progress, messages);
  const mark = marks.newMark(broker, head.nextSlot - 1, progress, progress);
  const [moved] = await all([
    marks.moveMark(broker, producer.key, producer.mark, mark),
    voidSlot(broker, partition, mark.slot),
  ]);
  return moved ? { head } : undefined;
}

/** Where the messages of the mark's own frame are, by sequence id. That is the frame that a client resends. */
async function placesInMark(
  broker: Broker,
  partition: Partition,
  head: Head,
  { mark, filled }: Producer,
): Promise<Map<number, Place>> {
  const places = new Map<number, Place>();
  if (mark === undefined || !filled) return places;
  const entries = await orDamage(readSlots(broker, partition, head, [mark.slot]));
  const entry = entries instanceof Damage ? undefined : entries.get(mark.slot);
  if (entry?.kind !== 'messages') return places;
  let index = entry.firstIndex;
  for (const message of entry.messages) {
    places.set(idOf(message), { slot: mark.slot, index });
    index += indexCount(message);
  }
  return places;
}

function keyIndexes(messages: readonly Message[], firstIndex: number): Map<string, number> {
  const indexes = new Map<string, number>();
  let index = firstIndex;
  for (const message of messages) {
    if (message.idempotencyKey !== undefined) indexes.set(message.idempotencyKey, index);
    index += indexCount(message);
  }
  return indexes;
}

/** True if the frame comes straight after what this process last stored, so the mark has hardly moved since. */
function continues({ messages, previousSequenceId = -1 }: Frame, { whole, begun }: marks.Progress): boolean {
  const firstId = messages[0]?.sequenceId ?? -1;
  return firstId > whole && (previousSequenceId < 0 ? firstId <= begun + 1 : previousSequenceId === begun);
}

/** As in Pulsar, only a message's last chunk counts: a producer that restarts sends every chunk again. */
function progressAfter(before: marks.Progress, messages: readonly Message[]): marks.Progress {
  const whole = messages.findLast(isWhole)?.sequenceId ?? -1;
  return {
    whole: Math.max(before.whole, whole),
    begun: Math.max(before.begun, messages.at(-1)?.sequenceId ?? -1),
  };
}

function isWhole({ native }: Message): boolean {
  return native?.chunk === undefined || native.chunk.number === native.chunk.count - 1;
}

function idOf(message: Message): number {
  return message.sequenceId ?? -1;
}

function checkSequenceIds(messages: readonly Message[]): void {
  messages.forEach((message, at) => {
    const before = messages[at - 1];
    if (message.sequenceId === undefined) {
      throw new BrokerError(
        'InvalidRequest',
        `Deduplication needs a sequence id, and message ${at} has none.`,
      );
    }
    if (
      before !== undefined &&
      idOf(message) < idOf(before) + (message.native?.chunk === undefined ? 1 : 0)
    ) {
      throw new BrokerError(
        'InvalidRequest',
        `Sequence ids must rise, but ${idOf(message)} follows ${idOf(before)}.`,
      );
    }
  });
}
