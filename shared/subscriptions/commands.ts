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

// Every ring pays for the whole inbox, so a command is stored as a bare list of its values.
const FIELDS: Readonly<Record<Command['kind'], readonly string[]>> = {
  tail: ['slot'],
  look: ['version', 'opened'],
  tick: ['atMs'],
  ack: ['by', 'epoch', 'ranges'],
  ackThrough: ['by', 'epoch', 'index'],
  nack: ['by', 'epoch', 'pairs', 'delayMs'],
  ackId: ['by', 'slot', 'index'],
  ackThroughId: ['by', 'slot', 'index'],
  nackId: ['by', 'slot', 'index'],
  giveBack: ['by', 'epoch', 'batch', 'ranges', 'blame', 'pauseMs', 'trouble'],
  ackOldest: ['by'],
  permit: ['by', 'total', 'version', 'serial', 'solo'],
  drop: ['epoch', 'reason', 'slot', 'index', 'bytes'],
  admit: ['by', 'slot', 'index', 'version'],
  expire: ['slot'],
};

export function encodeCommand(id: string, command: Command): string {
  const values = command as Readonly<Record<string, unknown>>;
  return JSON.stringify([id, command.kind, ...FIELDS[command.kind].map((field) => values[field] ?? null)]);
}

export function decodeCommand(text: string): Identified {
  const [id, kind, ...values] = JSON.parse(text) as [string, Command['kind'], ...unknown[]];
  const command: Record<string, unknown> = { id, kind };
  FIELDS[kind].forEach((field, position) => (command[field] = values[position] ?? undefined));
  return command as Identified;
}
