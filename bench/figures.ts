/** What a measure reports. */

/** `counted` and `modelled` come from the real handlers in virtual time; `measured` is this machine's clock. */
export type Method = 'counted' | 'modelled' | 'measured';

export type Target = { readonly atMost: number } | { readonly atLeast: number } | { readonly under: number };

export interface Figure {
  readonly name: string;
  readonly value: number;
  readonly unit: string;
  readonly target?: Target;
}

export interface Findings {
  readonly figures: readonly Figure[];
  /** What the figures were worked out from, for the JSON and the charts. */
  readonly details?: unknown;
}

/** The measure needs a program that this machine lacks. */
export class MissingProgram extends Error {
  override readonly name = 'MissingProgram';
}

export function holds(value: number, target: Target): boolean {
  if ('atMost' in target) return value <= target.atMost;
  return 'under' in target ? value < target.under : value >= target.atLeast;
}

export function describeTarget(target: Target): string {
  if ('atMost' in target) return `at most ${target.atMost}`;
  return 'under' in target ? `under ${target.under}` : `at least ${target.atLeast}`;
}

/** By nearest rank. */
export function percentile(samples: readonly number[], share: number): number {
  if (samples.length === 0) throw new Error('Nothing was sampled.');
  return samples.toSorted((a, b) => a - b)[Math.ceil(samples.length * share) - 1]!;
}

export const median = (samples: readonly number[]): number => percentile(samples, 0.5);
