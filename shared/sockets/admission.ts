/** A browser is not told why a handshake was refused, so it asks here. Nothing is created. */
import type { Broker } from '../broker.ts';
import { planTopic } from '../catalog/topics.ts';
import { NO_CONTENT, TOPIC, type Call, type Reply, type Route } from '../http/route.ts';
import { mayCreateForReader } from './consumer-connect.ts';

const ACTIONS = ['produce', 'consume', 'read'] as const;

async function checkTopic(broker: Broker, { principal, topicName }: Call, reads: boolean): Promise<Reply> {
  const create = !reads || (await mayCreateForReader(broker, principal, topicName));
  await planTopic(broker, topicName, { create });
  return NO_CONTENT;
}

export const ADMISSION_ROUTES: readonly Route[] = ACTIONS.map((action) => ({
  method: 'GET',
  path: `/geminga/v1/admission/${action}/${TOPIC}`,
  access: { topic: [action] },
  handle: (broker, call) => checkTopic(broker, call, action === 'read'),
}));
