import type { Command } from './commands.ts';
import { MAX_PAIRS_PER_COMMAND } from './limits.ts';

/** Splits a list into lists of at most `size`. */
export function chunks<T>(values: readonly T[], size: number): T[][] {
  return Array.from({ length: Math.ceil(values.length / size) }, (_, at) =>
    values.slice(at * size, (at + 1) * size),
  );
}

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
