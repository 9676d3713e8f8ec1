import * as v from 'valibot';
import { mapAll } from '../concurrency.ts';
import type { Command } from '../subscriptions/commands.ts';
import { cursorId, cursorsOf, type Cursor } from '../subscriptions/cursor.ts';
import { wirePartition } from '../subscriptions/frames.ts';
import { ackCommands, nackCommands } from '../subscriptions/settle.ts';
import { cursorStatusOf } from '../subscriptions/status.ts';
import { BrokerError } from '../wire/errors.ts';
import type { ConsumerReply, CursorRef } from '../wire/extension.ts';
import { MAX_CONTEXT_BYTES, MAX_DELAY_MS } from '../wire/limits.ts';
import { quote } from '../wire/names.ts';
import type { Consumer } from './consumer.ts';
import { COUNT, readFrame } from './frame-input.ts';
import { reply } from './reply.ts';

/** With a quarter of the limit in UTF-16 units, a context fits however it is encoded. */
export const CONTEXT = v.pipe(v.string(), v.maxLength(MAX_CONTEXT_BYTES / 4));
const CURSOR = { cursor: v.string(), epoch: COUNT };
const PAIRS = v.array(v.strictTuple([COUNT, COUNT]));
/** A frame names each of its cursors once, and a socket has at most this many that are busy together. */
const MAX_CURSORS_PER_ACK = 512;

const REQUEST = v.variant('type', [
  v.object({ type: v.literal('hello'), context: CONTEXT }),
  v.object({ type: v.literal('heartbeat') }),
  v.object({
    type: v.literal('ack'),
    context: v.optional(CONTEXT),
    acks: v.pipe(
      v.array(v.object({ ...CURSOR, ranges: v.optional(PAIRS), through: v.optional(COUNT) })),
      v.maxLength(MAX_CURSORS_PER_ACK),
    ),
  }),
  v.object({
    type: v.literal('nack'),
    context: v.optional(CONTEXT),
    ...CURSOR,
    messages: PAIRS,
    delayMs: v.optional(v.pipe(COUNT, v.maxValue(MAX_DELAY_MS))),
  }),
  v.object({ type: v.literal('permit'), context: v.optional(CONTEXT), total: COUNT }),
  v.object({
    type: v.literal('seek'),
    context: CONTEXT,
    to: v.variant('kind', [
      v.object({ kind: v.picklist(['earliest', 'latest']) }),
      v.object({ kind: v.literal('time'), timeMs: COUNT }),
      v.object({ kind: v.literal('id'), messageId: v.string(), inclusive: v.boolean() }),
    ]),
  }),
  v.object({ type: v.literal('status'), context: CONTEXT }),
  v.object({ type: v.literal('unsubscribe'), context: v.optional(CONTEXT), force: v.optional(v.boolean()) }),
]);

export async function handleExtensionFrame(
  consumer: Consumer,
  frame: Record<string, unknown>,
): Promise<void> {
  const { broker, id, connection } = consumer;
  const request = readFrame(REQUEST, frame);
  const answer = async (body: ConsumerReply): Promise<void> => {
    await reply(broker, id, body);
  };
  const confirm = async (stored: boolean): Promise<void> => {
    if (!('context' in request) || request.context === undefined) return;
    const busy = new BrokerError(
      'Unavailable',
      'The subscription is busy, so this is queued and not yet confirmed. Send it again.',
      { retryAfterMs: 500 },
    );
    await answer(
      stored
        ? { type: 'done', context: request.context }
        : { type: 'error', context: request.context, ...busy.toBody() },
    );
  };
  const several = connection.member.otherCursors !== undefined;
  switch (request.type) {
    case 'hello': {
      const cursors = (several ? [] : await consumer.joined()).flatMap(
        ({ topic, subscription, onlyPartition }) =>
          cursorsOf(topic, subscription, onlyPartition).map((cursor) => ({
            cursor: cursorId(cursor),
            epoch: subscription.origins[cursor.partition]?.epoch ?? 0,
            partition: wirePartition(topic, cursor.partition),
          })),
      );
      return answer({
        type: 'welcome',
        context: request.context,
        connectionId: id,
        consumerName: connection.member.name,
        cursors,
      });
    }
    case 'heartbeat':
      await consumer.heartbeat();
      return answer({ type: 'heartbeat' });
    case 'ack': {
      if (request.acks.some(({ through }) => through !== undefined)) consumer.requireCumulative();
      const rings = await mapAll(request.acks, ({ epoch, ranges = [], through, ...ref }) =>
        ringFor(consumer, { ...ref, epoch }, [
          ...ackCommands(id, epoch, ranges.flat()),
          ...(through === undefined ? [] : [{ kind: 'ackThrough', by: id, epoch, index: through } as const]),
        ]),
      );
      return consumer.send(rings.flat(), confirm);
    }
    case 'nack':
      return consumer.send(
        await ringFor(
          consumer,
          request,
          nackCommands(id, request.epoch, request.messages.flat(), request.delayMs),
        ),
        confirm,
      );
    case 'permit':
      return consumer.permit(request, confirm);
    case 'seek':
      return answer({ type: 'sought', context: request.context, ...(await consumer.seek(request.to)) });
    case 'status': {
      const progress = await consumer.progress();
      return answer({
        type: 'status',
        context: request.context,
        caughtUp: progress.every(({ caughtUp }) => caughtUp),
        endOfTopic: progress.length > 0 && progress.every(({ endOfTopic }) => endOfTopic),
        cursors: several
          ? []
          : await mapAll(progress, ({ topic, view }) => cursorStatusOf(broker, topic, view, id)),
      });
    }
    case 'unsubscribe':
      await consumer.unsubscribe(request.force ?? false);
      await confirm(true);
      return broker.gateway.close(id);
  }
}

/** A cursor of a subscription that is not durable ended with an earlier connection, and needs no more acks. */
async function ringFor(
  consumer: Consumer,
  { cursor }: CursorRef,
  commands: readonly Command[],
): Promise<{ cursor: Cursor; commands: readonly Command[] }[]> {
  const [, subscriptionId, partition] = /^(\w+)#(\d{1,4})$/.exec(cursor) ?? [];
  const found = await consumer.cursorAt(
    (attachment) => attachment.subscriptionId === subscriptionId,
    Number(partition),
  );
  if (found !== undefined) return commands.length === 0 ? [] : [{ cursor: found.cursor, commands }];
  if (subscriptionId !== undefined && !consumer.connection.durable) return [];
  throw new BrokerError('NotFound', `Cursor ${quote(cursor)} is not one of this connection's.`);
}
