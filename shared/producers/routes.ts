import * as v from 'valibot';
import type { Broker } from '../broker.ts';
import { integer, json, jsonBody, TOPIC, type Call, type Reply, type Route } from '../http/route.ts';
import { invalidParameter } from '../sockets/parameters.ts';
import { BrokerError } from '../wire/errors.ts';
import { partitionName, splitPartition } from '../wire/names.ts';
import { checkShared, epochOf } from './access.ts';
import { publishBatch, readRequest, welcome, type Source } from './batch-frames.ts';
import { checkOpen } from './connect.ts';
import { readOptions, type ProducerOptions } from './options.ts';
import { restProduce } from './rest.ts';
import { withTarget, type Target } from './target.ts';

function sourceOf(
  broker: Broker,
  call: Call,
  { topic, notBeforeMs }: Target,
  options: ProducerOptions,
): Source {
  const { connectionId, producerName } = options;
  return {
    options,
    producerName,
    async access(partition) {
      const socket = connectionId ? { connectionId, role: call.principal.role } : undefined;
      const epoch = socket && (await epochOf(broker, topic, partition, socket));
      if (epoch !== undefined) return epoch;
      if (options.accessMode !== 'Shared') {
        // The handshake is what tells a producer that lost its socket from one that was fenced out.
        throw new BrokerError('Unavailable', 'That connection no longer has sole access. Connect again.');
      }
      await checkShared(broker, topic, partition, notBeforeMs);
      return undefined;
    },
  };
}

/** The extension's frames without a socket: for large messages, and for callers that cannot keep one. */
async function publishFrame(broker: Broker, call: Call): Promise<Reply> {
  const options = readOptions(call.query);
  if (options.accessMode !== 'Shared' && !options.connectionId) {
    throw invalidParameter(
      `accessMode=${options.accessMode} needs a socket. Give that socket's connectionId.`,
    );
  }
  const request = readRequest(jsonBody(call, v.unknown()));
  if (request.type === 'heartbeat') return json(request);
  // A hello stands for a handshake, so it sees the topic as it is now.
  const sinceMs = request.type === 'hello' ? Infinity : undefined;
  return withTarget(broker, call.topicName, { create: !options.connectionId, sinceMs }, async (target) => {
    const source = sourceOf(broker, call, target, options);
    if (request.type === 'hello') {
      await checkOpen(broker, target, options);
      return json(await welcome(broker, target, source, { ...request, connectionId: '' }));
    }
    const { frame, announce } = await publishBatch(broker, target, source, request);
    await announce('queue');
    return json(frame);
  });
}

function produceToPartition(broker: Broker, call: Call): Promise<Reply> {
  const partition = integer('The partition', call.param('partition'));
  const name = partitionName(call.topicName, partition);
  if (splitPartition(name).partition !== partition) {
    throw new BrokerError('TopicNotFound', `There is no partition ${partition}`);
  }
  return restProduce(broker, call, name);
}

const PRODUCE = { method: 'POST', access: { topic: ['produce'] } } as const;

export const PRODUCER_ROUTES: Route[] = [
  {
    ...PRODUCE,
    path: `/topics/${TOPIC}`,
    handle: (broker, call) => restProduce(broker, call, call.topicName),
  },
  { ...PRODUCE, path: `/topics/${TOPIC}/partitions/{partition:int}`, handle: produceToPartition },
  { ...PRODUCE, path: `/geminga/v1/publish/${TOPIC}`, handle: publishFrame },
];
