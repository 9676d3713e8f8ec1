import type { Broker } from '../broker.ts';
import { reportFailure } from '../failures.ts';
import type { Job } from '../ports.ts';
import { encodeCommand, type Command } from './commands.ts';
import { createCursor, cursorId, type Cursor } from './cursor.ts';
import { addCommands, newToken, readInbox, takeOver, type Inbox, type Lease } from './inbox.ts';
import { subscriptionAt } from './store.ts';

/** A holder empties a full inbox in one round, so these few pauses usually save a trip through the queue. */
const FULL_PAUSES_MS = [20, 60, 150, 300, 600];
const FULL_RETRY_MS = 1_000;

export interface RingJob extends Job {
  readonly kind: 'cursor.ring';
  readonly cursor: Cursor;
  /** Encoded, so that they keep their ids however often the job runs. */
  readonly commands: readonly string[];
  /** A lease that is handed over, or that a failed ring may have taken. */
  readonly token?: string;
  readonly notBeforeMs?: number;
  /** How many holders in a row have failed. */
  readonly failures?: number;
}

export interface Rung {
  /** The commands are in the inbox, or the cursor no longer exists. Otherwise they are in the queue. */
  readonly stored: boolean;
  /** The caller now holds the cursor, and must run it or hand it over. */
  readonly lease?: Lease;
  /** Someone else holds it. */
  readonly held?: Inbox;
}

export function encodeAll(broker: Broker, commands: readonly Command[]): string[] {
  return commands.map((command) => encodeCommand(broker.random.id(6), command));
}

/** Rings through the queue, for callers that must not wait for the cursor. */
export async function ringLater(broker: Broker, cursor: Cursor, commands: readonly Command[]): Promise<void> {
  await broker.queue.send<RingJob>({ kind: 'cursor.ring', cursor, commands: encodeAll(broker, commands) });
}

/** Leaves the lease held, so that the rings that come meanwhile add no job of their own. */
export async function handOver(
  broker: Broker,
  cursor: Cursor,
  lease: Lease,
  failures?: number,
): Promise<void> {
  const job: RingJob = { kind: 'cursor.ring', cursor, commands: [], token: lease.token, failures };
  await broker.queue.send(job, failures === undefined ? 0 : FULL_RETRY_MS);
}

/** A ring that fails goes to the queue. This throws only if that fails too. */
export async function ring(broker: Broker, cursor: Cursor, commands: readonly Command[]): Promise<Rung> {
  const job: RingJob = {
    kind: 'cursor.ring',
    cursor,
    commands: encodeAll(broker, commands),
    token: newToken(broker),
  };
  try {
    return await ringEncoded(broker, cursor, job.commands, job.token!);
  } catch (error) {
    reportFailure(broker, error, 'ring a cursor', { cursor: cursorId(cursor) });
    await broker.queue.send(job);
    return { stored: false };
  }
}

export async function ringEncoded(
  broker: Broker,
  cursor: Cursor,
  given: readonly string[],
  token: string,
): Promise<Rung> {
  let commands = given;
  for (let pauses = 0; ;) {
    const added = await addCommands(broker, cursor, commands, token);
    if (added !== undefined) return { stored: true, ...(await leaseFrom(broker, cursor, added, token)) };
    const inbox = await readInbox(broker, cursor);
    if (inbox === undefined) {
      const subscription = await subscriptionAt(broker, cursor, Infinity);
      if (subscription === undefined) return { stored: true };
      await createCursor(broker, cursor);
      commands = [...commands, ...encodeAll(broker, [{ kind: 'look', version: subscription.version }])];
      continue;
    }
    const attended = inbox.token !== token && inbox.untilMs >= broker.clock.now();
    if (inbox.commands.length === 0) continue;
    if (attended && pauses < FULL_PAUSES_MS.length) {
      await broker.clock.sleep(FULL_PAUSES_MS[pauses++]!);
      continue;
    }
    await broker.queue.send<RingJob>({ kind: 'cursor.ring', cursor, commands }, FULL_RETRY_MS);
    return { stored: false, ...(await leaseFrom(broker, cursor, inbox, token)) };
  }
}

async function leaseFrom(
  broker: Broker,
  cursor: Cursor,
  inbox: Inbox,
  token: string,
): Promise<Pick<Rung, 'lease' | 'held'>> {
  if (inbox.token === token) return { lease: { ...inbox, token } };
  if (inbox.token === undefined) return {};
  if (inbox.untilMs >= broker.clock.now()) return { held: inbox };
  return { lease: await takeOver(broker, cursor, { token: inbox.token, untilMs: inbox.untilMs }) };
}
