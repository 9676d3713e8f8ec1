import { remainingMs, type Broker } from '../broker.ts';
import { chunks } from '../collections.ts';
import type { Job } from '../ports.ts';
import type { Command } from '../subscriptions/commands.ts';
import type { Cursor } from '../subscriptions/cursor.ts';
import { MAX_PAIRS_PER_COMMAND } from '../subscriptions/limits.ts';
import { signal } from '../subscriptions/signal.ts';
import { toRanges, type Row } from '../subscriptions/state.ts';
import { endTurn, type Turn } from './gate.ts';
import type { BatchRef } from './sink.ts';
import { FUNCTION_SINK, type FunctionTarget } from './target.ts';
import { wakeLine } from './turns.ts';

type GiveBack = Command & { readonly kind: 'giveBack' };

/** How a call ended. It goes through the queue only if it must wait for a function that may still be running. */
export interface Settlement extends Job {
  readonly kind: 'call.settle';
  readonly cursor: Cursor;
  readonly target: FunctionTarget;
  readonly turn: Turn;
  readonly commands: readonly Command[];
  readonly refusals?: number;
  /** The turn lasts until the cursor has run, so that its partition has a batch when the line next moves. */
  readonly holdsTurn?: boolean;
}

export function giveBack(
  { epoch, number }: BatchRef,
  rows: readonly Row[],
  how: Pick<GiveBack, 'blame' | 'pauseMs' | 'trouble'>,
): Command[] {
  const ranges = toRanges(rows.map(({ index }) => index));
  return chunks(ranges, 2 * MAX_PAIRS_PER_COMMAND).map((some, at) => ({
    kind: 'giveBack',
    by: FUNCTION_SINK,
    epoch,
    batch: number,
    ranges: some,
    ...how,
    trouble: at === 0 ? how.trouble : undefined,
  }));
}

/** Rings the answer, and only then ends the turn. Safe to repeat. */
export async function settle(broker: Broker, settlement: Settlement): Promise<void> {
  const { cursor, turn, commands, refusals, holdsTurn } = settlement;
  const finish = async (stored: boolean): Promise<void> => {
    // Until the answer is in the inbox, the turn is all that keeps another courier from the batch.
    if (!stored) return broker.queue.send(settlement, 1_000);
    await wakeLine(broker, settlement, await endTurn(broker, cursor, turn, refusals));
  };
  let rung = false;
  await signal(broker, cursor, commands, {
    dispatch: remainingMs(broker) > broker.settings.timing.leaseMs ? 'here' : 'queue',
    onRung: holdsTurn ? async (stored) => void (rung = stored) : finish,
  });
  if (holdsTurn) await finish(rung);
}
