import { chunks } from '../collections.ts';
import type { Command } from './commands.ts';
import { MAX_PAIRS_PER_COMMAND } from './limits.ts';

export function ackCommands(by: string, epoch: number, ranges: readonly number[]): Command[] {
  return chunks(ranges, 2 * MAX_PAIRS_PER_COMMAND).map((some) => ({ kind: 'ack', by, epoch, ranges: some }));
}

/** `pairs` is index, redelivery count, index, redelivery count. */
export function nackCommands(
  by: string,
  epoch: number,
  pairs: readonly number[],
  delayMs?: number,
): Command[] {
  return chunks(pairs, 2 * MAX_PAIRS_PER_COMMAND).map((some) => ({
    kind: 'nack',
    by,
    epoch,
    pairs: some,
    delayMs,
  }));
}
