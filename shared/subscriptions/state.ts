import type { Position } from '../log/types.ts';
import type { NoticeFrame } from '../wire/extension.ts';
import type { Counters, Traffic } from './types.ts';

/** Bits of `Row.flags`. They are stored, so they never change. */
export const Flag = {
  /** It has gone out at least once, so an ack for it can be genuine. */
  Sent: 1,
  /** It was published with a delay, or nacked by an earlier consumer, so it does not keep its place in index order. */
  Delayed: 2,
  /** Its consumer died holding it. */
  Suspect: 4,
  /** It is out with nothing beside it, so a crash now is its doing. */
  Solo: 8,
  /** It waits to be written to a dead-letter topic. */
  Dead: 16,
  Keyed: 32,
  /** A chunk: it follows the other chunks of its message on every type of subscription. */
  Chunk: 64,
  /** It waits to be written to a page. */
  Parking: 128,
} as const;

/** One message that the cursor has read and that is not acknowledged. */
export interface Row {
  index: number;
  slot: number;
  bytes: number;
  /** When it was published or became due, rounded up: whole seconds pack far better. */
  sinceSeconds: number;
  redeliveries: number;
  /** The number of the seat that holds it, or 0. */
  owner: number;
  /** If held, when it times out. If not, when it may go out. 0 is neither. */
  dueMs: number;
  /** 0 until a Key_Shared consumer needs it, since hashes do not pack. */
  keyHash: number;
  flags: number;
  /** Its place in an official client's batch. */
  batchOffset: number;
  /** Dead: its place in `deadLetterTopics`. Parking: its page. With a sink: its batch. Negative: the seat it is kept for, or that nacked it. Else, when it went out. */
  tag: number;
}

/** What a cursor knows of one member. */
export interface Seat {
  readonly id: string;
  readonly number: number;
  /** Running totals: messages sent and not taken back, and how many it may be sent. */
  sent: number;
  credit: number;
  /** The last delivery number used, and the last one that was surely posted. */
  numbered: number;
  posted: number;
  /** Its handshake is known to have finished, so a 410 is final. */
  opened?: boolean;
  failures?: number;
  backoffUntilMs?: number;
  /** Kept only with an ack timeout, to tell a slow consumer from one that is not there. */
  heardMs?: number;
  strikes?: number;
  silentUntilMs?: number;
  claim?: Claim;
  solo?: boolean;
  /** A sink: one past the highest index sent. */
  nextIndex?: number;
  toldActive?: boolean;
  toldEnd?: boolean;
}

/** What a seat last asked of the credit that its connection's cursors share. */
export interface Claim {
  readonly serial: number;
  /** Running totals, like `Seat.sent`. */
  readonly sent: number;
  readonly want: number;
  readonly freed: number;
  readonly solo: boolean;
}

/** Delayed messages that are in pages rather than rows. */
export interface Parked {
  /** Raised to disown every page at once. */
  generation: number;
  nextPage: number;
  count: number;
  bytes: number;
  highestIndex: number;
  /** When the first page is due. */
  dueMs?: number;
  /** Pages up to this sort key have been loaded or disowned. */
  loadedKey?: string;
  loadedDueMs?: number;
  /** Those pages are not yet known to be deleted. */
  untidy?: boolean;
  /** Pages decided on and not yet known to be written. */
  writing: { readonly page: number; readonly dueMs: number }[];
  /** Until `dueMs`, a page may refer to `slot` and `index`. Bounds, since the pages cannot be listed here. */
  pins: { readonly dueMs: number; readonly slot: number; readonly index: number }[];
}

export type DropReason = 'skipped' | 'expired' | 'evicted';

export interface CursorState {
  rosterVersion: number;
  epoch: number;
  read: Position;
  notBeforeMs?: number;
  /** Slots below this are known to be reserved. */
  tailSlot: number;
  terminated?: boolean;
  /** Holes below `belowSlot` may be voided from `atMs`. */
  grace?: { readonly belowSlot: number; readonly atMs: number };
  /** Read this far even without consumers, to expire what is there. */
  expireBelowSlot?: number;
  /** Parked messages below this were dropped, and are counted as their pages load. */
  floor?: { readonly slot: number; readonly index: number; readonly reason: DropReason };
  /** Sorted by index. */
  rows: Row[];
  seats: Seat[];
  /** The seat that Shared served last. */
  turn: number;
  /** Numbers each sending, for `Row.tag`. */
  sendings: number;
  parked: Parked;
  deadLetterTopics: string[];
  /** Plain nacks do not name their delivery, so the latest are remembered by id. */
  recentNacks: string[];
  counters: { -readonly [K in keyof Counters]: number };
  /** The counters at two recent times, for rates. */
  samples?: (Traffic & { readonly atMs: number })[];
  lastAckedMs?: number;
  rate?: { untilMs: number; messages: number; bytes: number };
  /** Watchers admitted. */
  admissions?: number;
  armedMs?: number;
  /** After a failure: when to read again, and when to try pages and claims again. */
  readAgainMs?: number;
  choresAgainMs?: number;
  trouble?: { read?: string; post?: string; deadLetter?: string };
}

/** Inclusive runs of indexes, flattened: from, to, from, to. */
export type Ranges = readonly number[];

export interface PostEffect {
  readonly kind: 'post';
  readonly to: string;
  readonly ranges: Ranges;
  readonly first: number;
  readonly after: number;
  /** For a sink. */
  readonly fromIndex?: number;
}

export type Effect =
  | PostEffect
  | { readonly kind: 'notice'; readonly to: string; readonly event: NoticeFrame['event'] }
  | {
      readonly kind: 'complain' | 'admit';
      readonly to: string;
      readonly slot: number;
      readonly index: number;
    }
  | { readonly kind: 'bury'; readonly topic: string; readonly ranges: Ranges }
  | { readonly kind: 'park'; readonly page: number; readonly dueMs: number }
  | { readonly kind: 'tidy'; readonly throughKey: string }
  | { readonly kind: 'claim'; readonly to: string; readonly claim: Claim }
  | { readonly kind: 'timer'; readonly atMs: number };

/** The epoch is one that no subscription has, so the first step takes up its origin. */
export function initialState(): CursorState {
  return {
    rosterVersion: 0,
    epoch: -1,
    read: { slot: 0, index: 0, bytes: 0 },
    tailSlot: 0,
    rows: [],
    seats: [],
    turn: 0,
    sendings: 0,
    parked: { generation: 0, nextPage: 0, count: 0, bytes: 0, highestIndex: 0, writing: [], pins: [] },
    deadLetterTopics: [],
    recentNacks: [],
    counters: {
      sent: 0,
      sentBytes: 0,
      redelivered: 0,
      acked: 0,
      deadLettered: 0,
      expired: 0,
      evicted: 0,
      skipped: 0,
    },
  };
}

export function blankRow(): Row {
  return {
    index: 0,
    slot: 0,
    bytes: 0,
    sinceSeconds: 0,
    redeliveries: 0,
    owner: 0,
    dueMs: 0,
    keyHash: 0,
    flags: 0,
    batchOffset: 0,
    tag: 0,
  };
}

export function cloneState(state: CursorState): CursorState {
  const { rows, ...rest } = state;
  return { ...(JSON.parse(JSON.stringify(rest)) as typeof rest), rows: rows.map((row) => ({ ...row })) };
}

export function has(row: Row, flags: number): boolean {
  return (row.flags & flags) !== 0;
}

/** It could go out now, given a consumer with room. */
export function isReady(row: Row, nowMs: number): boolean {
  return row.owner === 0 && row.dueMs <= nowMs && !has(row, Flag.Dead | Flag.Parking);
}

/** It has never been due. */
export function isWaiting(row: Row, nowMs: number): boolean {
  return has(row, Flag.Delayed) && !has(row, Flag.Sent) && row.dueMs > nowMs;
}

/** The position of the first row at or above this index. */
export function lowerBound(rows: readonly Row[], index: number): number {
  let [low, high] = [0, rows.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (rows[middle]!.index < index) low = middle + 1;
    else high = middle;
  }
  return low;
}

export function findRow(rows: readonly Row[], index: number): Row | undefined {
  const row = rows[lowerBound(rows, index)];
  return row?.index === index ? row : undefined;
}

export function rowsIn(rows: readonly Row[], ranges: Ranges): Row[] {
  const found: Row[] = [];
  for (let pair = 0; pair < ranges.length; pair += 2) {
    const to = ranges[pair + 1]!;
    for (let at = lowerBound(rows, ranges[pair]!); at < rows.length && rows[at]!.index <= to; at++) {
      found.push(rows[at]!);
    }
  }
  return found;
}

/** Keeps the order given. */
export function toRanges(indexes: Iterable<number>): number[] {
  const ranges: number[] = [];
  for (const index of indexes) {
    if (ranges.at(-1) === index - 1) ranges[ranges.length - 1] = index;
    else ranges.push(index, index);
  }
  return ranges;
}

export function inSameBatch(earlier: Row | undefined, row: Row): boolean {
  return (
    row.batchOffset > 0 &&
    earlier !== undefined &&
    earlier.index - earlier.batchOffset === row.index - row.batchOffset
  );
}
