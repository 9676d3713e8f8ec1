import { cursorOf, type Cursor } from '../subscriptions/cursor.ts';
import type { Sink } from '../subscriptions/sinks.ts';
import { targetOf } from './target.ts';

/** One batch of one cursor. `number` is the tag of its rows. */
export interface BatchRef {
  readonly epoch: number;
  readonly number: number;
}

/** The courier's event. It names messages rather than holding them: an asynchronous event is small, and can be late. */
export interface Errand {
  readonly cursor: Cursor;
  /** Absent when a turn has come free: the courier then takes the cursor's oldest batch that waits. */
  readonly batch?: BatchRef;
}

/** Starts a courier, which calls the function and rings the cursor with its answer. */
export const functionSink: Sink = {
  async deliver(broker, { subscription, partition, member, epoch, number }) {
    const errand: Errand = { cursor: cursorOf(subscription, partition.number), batch: { epoch, number } };
    await broker.functions.start(targetOf(member).courierArn, errand);
    return { acked: [], nacked: [] };
  },
};
