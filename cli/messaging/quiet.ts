/** Tells a topic that is quiet from one that cannot be read. */
import type { Admin } from '../../client/admin.ts';
import { GemingaError } from '../../client/errors.ts';
import { CliError } from '../errors.ts';
import { printNote } from '../output.ts';

const FIRST_CHECK_MS = 3_000;
// Each check is billed, and a consumer may be idle for days.
const MAX_CHECK_PERIOD_MS = 300_000;
// A broker that is down must not hold up the end of a run.
const CHECK_TIMEOUT_MS = 10_000;

/** How to find the subscription in stats: by its name, or by its reader's. */
export interface Place {
  readonly topics: readonly string[];
  readonly subscription?: string;
  readonly readerName?: string;
}

const QUIET = Symbol('quiet');

async function within<T>(promise: Promise<T>, timeoutMs: number): Promise<T | typeof QUIET> {
  let timer: NodeJS.Timeout | undefined;
  try {
    return await Promise.race([
      promise,
      new Promise<typeof QUIET>((resolve) => (timer = setTimeout(resolve, timeoutMs, QUIET))),
    ]);
  } finally {
    clearTimeout(timer);
  }
}

/** The damaged segment that holds this subscriber up, in the broker's words. */
export async function damageOf(
  subscriber: { isCaughtUp(): Promise<boolean> },
  admin: Admin,
  place: Place,
): Promise<string | undefined> {
  try {
    if (await subscriber.isCaughtUp()) return undefined;
    for (const topic of place.topics) {
      const stats = await admin.topicStats(topic);
      const ours = Object.entries(stats.subscriptions).find(([name, { consumers }]) =>
        place.readerName === undefined
          ? name === place.subscription
          : (consumers as { consumerName: string }[]).some(
              ({ consumerName }) => consumerName === place.readerName,
            ),
      );
      const reason = ours?.[1].blockedReason as string | undefined;
      if ((stats.damagedSegments as string[]).some((segment) => reason?.includes(segment))) return reason;
    }
  } catch (error) {
    // The question itself fails if the last message is damaged. Otherwise the role may have no stats, or the
    // connection is down, which it reports itself.
    if (error instanceof GemingaError && error.code === 'DataDamaged') return error.message;
  }
  return undefined;
}

/**
 * What `next` gives, or undefined after `idleMs`. Damage fails a run that has an end to reach, and one that
 * gives up. Any other run reports it and waits for the repair.
 */
export async function unlessQuiet<T>(
  next: Promise<T>,
  findDamage: () => Promise<string | undefined>,
  { idleMs, hasEnd }: { idleMs: number; hasEnd: boolean },
): Promise<T | undefined> {
  const giveUpMs = performance.now() + idleMs;
  let reported: string | undefined;
  for (let periodMs = FIRST_CHECK_MS; ; periodMs = Math.min(2 * periodMs, MAX_CHECK_PERIOD_MS)) {
    const leftMs = Math.max(0, giveUpMs - performance.now());
    if ((await within(next, Math.min(periodMs, leftMs))) !== QUIET) return next;
    const damage = await within(Promise.race([next.then(() => undefined), findDamage()]), CHECK_TIMEOUT_MS);
    if ((await within(next, 0)) !== QUIET) return next;
    const last = leftMs <= periodMs;
    if (typeof damage === 'string') {
      if (last || hasEnd) throw new CliError(damage);
      if (damage !== reported) printNote(`${damage} Still waiting.`);
      reported = damage;
    }
    if (last) return undefined;
  }
}
