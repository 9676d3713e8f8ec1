import type { DropReason, Ranges } from './state.ts';

/** Each is safe to fold twice and in any order. `by` is the member that sent it. */
export type Command =
  /** Slots below this one are reserved. */
  | { readonly kind: 'tail'; readonly slot: number }
  /** Read the head, and the subscription at this version or later. `opened` has finished its handshake. */
  | { readonly kind: 'look'; readonly version: number; readonly opened?: string }
  | { readonly kind: 'tick'; readonly atMs: number }
  | { readonly kind: 'ack'; readonly by: string; readonly epoch: number; readonly ranges: Ranges }
  | { readonly kind: 'ackThrough'; readonly by: string; readonly epoch: number; readonly index: number }
  /** `pairs` is index, redelivery count, index, redelivery count. */
  | {
      readonly kind: 'nack';
      readonly by: string;
      readonly epoch: number;
      readonly pairs: readonly number[];
      readonly delayMs?: number;
    }
  /** Pulsar's frames name a message by id alone, and the slot shows whether the id is ours. */
  | {
      readonly kind: 'ackId' | 'ackThroughId' | 'nackId';
      readonly by: string;
      readonly slot: number;
      readonly index: number;
    }
  /**
   * A sink returns part of a batch. `blame` is `shared` if the batch failed as a whole, and `sole` if that
   * batch was one message. No batch goes out for `pauseMs`.
   */
  | {
      readonly kind: 'giveBack';
      readonly by: string;
      readonly epoch: number;
      readonly batch: number;
      readonly ranges: Ranges;
      readonly blame: 'none' | 'shared' | 'sole';
      readonly pauseMs?: number;
      readonly trouble?: string;
    }
  /** A plain reader's frame, which frees a place whatever id it gives. */
  | { readonly kind: 'ackOldest'; readonly by: string }
  /** A running total. With `serial` it answers that claim. `version` is one that has its member. */
  | {
      readonly kind: 'permit';
      readonly by: string;
      readonly total: number;
      readonly version?: number;
      readonly serial?: number;
      readonly solo?: boolean;
    }
  /** Give up everything before a position. */
  | {
      readonly kind: 'drop';
      readonly epoch: number;
      readonly reason: DropReason;
      readonly slot: number;
      readonly index: number;
      readonly bytes: number;
    }
  /** A watcher has caught up to this place. */
  | {
      readonly kind: 'admit';
      readonly by: string;
      readonly slot: number;
      readonly index: number;
      readonly version: number;
    }
  /** Apply the TTL below this slot, even with no consumer. */
  | { readonly kind: 'expire'; readonly slot: number };

export type Identified = Command & { readonly id: string };

/** How an effect ended. These never enter the inbox: if they are lost, the outbox is replayed. */
export type Outcome =
  | {
      readonly kind: 'returned';
      readonly to: string;
      readonly ranges: Ranges;
      /** The last delivery number that was surely posted. */
      readonly posted: number;
      /** `late`: the round ran out of time, which is not the consumer's fault. */
      readonly why: 'late' | 'refused' | 'failed';
      readonly progressed: boolean;
      readonly trouble?: string;
    }
  /** `vanished`: the log no longer has them, or their consumer asked to discard them. */
  | { readonly kind: 'buried' | 'vanished'; readonly ranges: Ranges }
  | { readonly kind: 'notBuried'; readonly ranges: Ranges; readonly trouble: string }
  | { readonly kind: 'parked'; readonly page: number }
  | { readonly kind: 'tidied'; readonly throughKey: string }
  | { readonly kind: 'paused'; readonly to: string; readonly untilMs: number }
  | { readonly kind: 'notClaimed'; readonly to: string }
  | { readonly kind: 'choreFailed' | 'notArmed' };

// Every ring pays for the whole inbox, so a command is stored as its id, a letter and its bare values.
const LAYOUTS: Readonly<Record<Command['kind'], readonly [letter: string, ...fields: string[]]>> = {
  tail: ['t', 'slot'],
  look: ['l', 'version', 'opened'],
  tick: ['k', 'atMs'],
  ack: ['a', 'by', 'epoch', 'ranges'],
  ackThrough: ['c', 'by', 'epoch', 'index'],
  nack: ['n', 'by', 'epoch', 'pairs', 'delayMs'],
  ackId: ['A', 'by', 'slot', 'index'],
  ackThroughId: ['C', 'by', 'slot', 'index'],
  nackId: ['N', 'by', 'slot', 'index'],
  giveBack: ['g', 'by', 'epoch', 'batch', 'ranges', 'blame', 'pauseMs', 'trouble'],
  ackOldest: ['o', 'by'],
  permit: ['p', 'by', 'total', 'version', 'serial', 'solo'],
  drop: ['d', 'epoch', 'reason', 'slot', 'index', 'bytes'],
  admit: ['w', 'by', 'slot', 'index', 'version'],
  expire: ['e', 'slot'],
};
const KINDS = new Map(Object.entries(LAYOUTS).map(([kind, [letter]]) => [letter, kind as Command['kind']]));

/** As in `x7Kq2b t1500`. The id has no space. */
export function encodeCommand(id: string, command: Command): string {
  const [letter, ...fields] = LAYOUTS[command.kind];
  const values = fields.map((field) => (command as Readonly<Record<string, unknown>>)[field] ?? null);
  return `${id} ${letter}${JSON.stringify(values).slice(1, -1)}`;
}

export function decodeCommand(text: string): Identified {
  const space = text.indexOf(' ');
  const kind = KINDS.get(text.charAt(space + 1));
  if (space < 0 || kind === undefined) throw new Error(`A cursor's inbox has an unknown command: ${text}`);
  const values = JSON.parse(`[${text.slice(space + 2)}]`) as unknown[];
  const command: Record<string, unknown> = { id: text.slice(0, space), kind };
  LAYOUTS[kind].slice(1).forEach((field, position) => (command[field] = values[position] ?? undefined));
  return command as Identified;
}
