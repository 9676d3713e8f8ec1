import type { Broker } from '../broker.ts';
import { requireNamespace } from '../catalog/namespaces.ts';
import { listTopics } from '../catalog/topics.ts';
import type { Topic } from '../catalog/types.ts';
import { all } from '../concurrency.ts';
import { ADMIN_NAMESPACE, ANY_ACTION, json, type Call, type Reply, type Route } from '../http/route.ts';
import { BrokerError } from '../wire/errors.ts';
import { domainOf, fullName, partitionName, quote } from '../wire/names.ts';

const DOMAINS_BY_MODE = new Map([
  ['PERSISTENT', ['persistent']],
  ['NON_PERSISTENT', ['non-persistent']],
  ['ALL', ['persistent', 'non-persistent']],
]);

/** The full name of one of a topic's logs. */
export function logName(topic: Topic, partition: number): string {
  return fullName(topic.partitions === 0 ? topic.name : partitionName(topic.name, partition));
}

function logNames(topic: Topic): string[] {
  return Array.from({ length: Math.max(1, topic.partitions) }, (_, partition) => logName(topic, partition));
}

async function topicsIn(broker: Broker, call: Call, domains: readonly string[]): Promise<Topic[]> {
  const [, topics] = await all([
    requireNamespace(broker, call.namespace),
    listTopics(broker, call.namespace),
  ]);
  return topics.filter(({ name }) => domains.includes(domainOf(name)));
}

async function listByMode(broker: Broker, call: Call): Promise<Reply> {
  const mode = call.query.get('mode') ?? 'PERSISTENT';
  const domains = DOMAINS_BY_MODE.get(mode);
  if (domains === undefined) {
    throw new BrokerError(
      'InvalidRequest',
      `mode must be PERSISTENT, NON_PERSISTENT or ALL, not ${quote(mode)}`,
    );
  }
  return json((await topicsIn(broker, call, domains)).flatMap(logNames));
}

async function listLogs(broker: Broker, call: Call): Promise<Reply> {
  if (call.query.get('bundle'))
    throw new BrokerError('NotSupported', 'Geminga has no bundles. Leave bundle out.');
  return json((await topicsIn(broker, call, [call.param('domain')])).flatMap(logNames));
}

async function listPartitioned(broker: Broker, call: Call): Promise<Reply> {
  const topics = await topicsIn(broker, call, [call.param('domain')]);
  return json(topics.filter(({ partitions }) => partitions > 0).map(({ name }) => fullName(name)));
}

const IN_DOMAIN = '/admin/v2/{domain}/{tenant}/{namespace}';
const LISTER = { method: 'GET', access: { namespace: ANY_ACTION }, deniedStatus: 403 } as const;

export const TOPIC_LIST_ROUTES: readonly Route[] = [
  { ...LISTER, path: `${ADMIN_NAMESPACE}/topics`, handle: listByMode },
  { ...LISTER, path: IN_DOMAIN, handle: listLogs },
  { ...LISTER, path: `${IN_DOMAIN}/partitioned`, handle: listPartitioned },
];
