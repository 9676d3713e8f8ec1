import type { Broker } from '../broker.ts';
import { topicById } from '../catalog/topics.ts';
import type { Topic } from '../catalog/types.ts';
import { mapAll } from '../concurrency.ts';
import { reportFailure } from '../failures.ts';
import { readHead } from '../log/head.ts';
import type { Appended, Head, Partition } from '../log/types.ts';
import type { Job } from '../ports.ts';
import { attachedTo } from './attached.ts';
import { cursorOf } from './cursor.ts';
import { MAX_INLINE_DISPATCHES } from './limits.ts';
import { signal } from './signal.ts';

export interface NotifyJob extends Job {
  readonly kind: 'cursor.notify';
  readonly partition: Partition;
}

/** Rings each attached cursor with the new tail. Never throws: the entry is durable whatever happens here. */
export async function notifyAppend(
  broker: Broker,
  topic: Topic,
  partition: Partition,
  { head }: Pick<Appended, 'head'>,
  dispatch: 'here' | 'queue',
): Promise<void> {
  try {
    await ringAttached(broker, topic, partition, head, dispatch);
  } catch (error) {
    reportFailure(broker, error, 'ring the cursors of a topic');
    await broker.queue
      .send<NotifyJob>({ kind: 'cursor.notify', partition })
      .catch((cause: unknown) => reportFailure(broker, cause, 'queue a ring'));
  }
}

async function ringAttached(
  broker: Broker,
  topic: Topic,
  partition: Partition,
  head: Head,
  wanted: 'here' | 'queue',
): Promise<void> {
  const subscriptions = await attachedTo(broker, topic, partition, head);
  await mapAll(subscriptions, (subscription) => {
    // A sink waits on another system, which must not hold up the function that takes publishes.
    const slow =
      subscriptions.length > MAX_INLINE_DISPATCHES ||
      subscription.members.some(({ sink }) => sink !== undefined);
    const cursor = cursorOf(subscription, partition.number);
    return signal(broker, cursor, [{ kind: 'tail', slot: head.nextSlot }], {
      dispatch: slow ? 'queue' : wanted,
      topic,
      head,
    });
  });
}

export async function runNotifyJob(broker: Broker, { partition }: NotifyJob): Promise<void> {
  const topic = await topicById(broker, partition.topicId);
  const head = topic && (await readHead(broker, partition));
  if (topic !== undefined && head !== undefined) await ringAttached(broker, topic, partition, head, 'here');
}
