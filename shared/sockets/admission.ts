/** A browser is not told why a handshake was refused, so it asks here. Nothing is created. */
import type { Broker } from '../broker.ts';
import { findTopic, partitionsOnFirstUse, resolveTopic } from '../catalog/topics.ts';
import { NO_CONTENT, TOPIC, type Call, type Reply, type Route } from '../http/route.ts';
import { splitPartition } from '../wire/names.ts';
import { mayCreateForReader } from './consumer-connect.ts';

const ACTIONS = ['produce', 'consume', 'read'] as const;

async function checkTopic(broker: Broker, { principal, topicName }: Call, reads: boolean): Promise<Reply> {
  const missing = (await findTopic(broker, splitPartition(topicName).parent)) === undefined;
  const creates = missing && (!reads || (await mayCreateForReader(broker, principal, topicName)));
  await (creates
    ? partitionsOnFirstUse(broker, topicName)
    : resolveTopic(broker, topicName, { create: false }));
  return NO_CONTENT;
}

export const ADMISSION_ROUTES: readonly Route[] = ACTIONS.map((action) => ({
  method: 'GET',
  path: `/geminga/v1/admission/${action}/${TOPIC}`,
  access: { topic: [action] },
  handle: (broker, call) => checkTopic(broker, call, action === 'read'),
}));
