import * as v from 'valibot';
import type { Broker } from '../broker.ts';
import { resolveTopic } from '../catalog/topics.ts';
import type { ResolvedTopic, Topic } from '../catalog/types.ts';
import { mapAll } from '../concurrency.ts';
import {
  ADMIN_TOPIC,
  type Call,
  integerQuery,
  json,
  jsonBody,
  type Method,
  NO_CONTENT,
  type Reply,
  type Route,
  TOPIC,
} from '../http/route.ts';
import { wakeSubscriptions } from '../subscriptions/manage.ts';
import { BrokerError } from '../wire/errors.ts';
import { fullName, quote } from '../wire/names.ts';
import { horizonOf } from './compact.ts';
import { cutBySize } from './cuts.ts';
import { clearDamage } from './damage.ts';
import { requestUpkeep, requireHead, updateHead } from './head.ts';
import { internalStats } from './internal-stats.ts';
import { OBJECT_KINDS, objectPrefix } from './keys.ts';
import { idOf, partitionsOf } from './partitions.ts';
import { diagnose } from './repair.ts';
import { readUpkeep, requestTask, type Task } from './schedule.ts';
import type { Head, Partition } from './types.ts';
import { type Progress, verifyPartition } from './verify.ts';

interface Target {
  readonly topic: Topic;
  readonly partition: Partition;
  readonly head: Head;
}

const ACCESS: Route['access'] = { topic: ['admin'] };
const OFFLOAD_BODY = v.optional(v.looseObject({ ledgerId: v.pipe(v.number(), v.integer()) }));
const SKIP_BODY = v.strictObject({ name: v.pipe(v.string(), v.maxLength(1024)) });

/** Each takes one log: a topic without partitions, or a partition by its own name. */
export const LOG_ROUTES: Route[] = [
  route('PUT', `${ADMIN_TOPIC}/offload`, startOffload),
  route('GET', `${ADMIN_TOPIC}/offload`, async (broker, target) => {
    const { topic, partition, head } = target;
    const {
      ledgerId,
      entryId,
      partition: partitionIndex,
    } = idOf(topic, partition, head.sealedSlot, head.sealed.index);
    const firstUnoffloadedMessage = { ledgerId, entryId, partitionIndex };
    return json({ ...(await statusOf(broker, target, 'offload')), firstUnoffloadedMessage });
  }),
  { method: 'PUT', path: `${ADMIN_TOPIC}/compaction`, access: ACCESS, handle: startCompaction },
  route('GET', `${ADMIN_TOPIC}/compaction`, async (broker, target) =>
    json(await statusOf(broker, target, 'compaction')),
  ),
  route('GET', `${ADMIN_TOPIC}/internalStats`, async (broker, { topic, partition, head }) =>
    json(await internalStats(broker, topic, partition, head)),
  ),
  route('GET', `/geminga/v1/${TOPIC}/verify`, async (broker, { topic, partition, head }, call) => {
    const { next, ...report } = await verifyPartition(
      broker,
      topic,
      partition,
      head,
      parseProgress(call.query.get('from')),
    );
    return json({ ...report, next: next && `${next.part}-${next.slot}` });
  }),
  route('POST', `/geminga/v1/${TOPIC}/skipDamaged`, skipDamaged),
];

function route(
  method: Method,
  path: string,
  handle: (broker: Broker, target: Target, call: Call) => Promise<Reply>,
): Route {
  return {
    method,
    path,
    access: ACCESS,
    handle: async (broker, call) => handle(broker, await targetOf(broker, call), call),
  };
}

function resolveStored(broker: Broker, { topicName }: Call): Promise<ResolvedTopic> {
  if (!topicName.persistent)
    throw new BrokerError('NotAllowed', 'A non-persistent topic stores no messages.');
  return resolveTopic(broker, topicName, { create: false });
}

/** As in Pulsar, this one also takes a partitioned topic. */
async function startCompaction(broker: Broker, call: Call): Promise<Reply> {
  const { topic, onlyPartition } = await resolveStored(broker, call);
  await mapAll(partitionsOf(topic, onlyPartition), async (partition) => {
    const head = await requireHead(broker, partition);
    await start(broker, { topic, partition, head }, 'compaction', head.nextSlot);
  });
  return NO_CONTENT;
}

async function targetOf(broker: Broker, call: Call): Promise<Target> {
  const { topic, onlyPartition } = await resolveStored(broker, call);
  if (topic.partitions > 0 && onlyPartition === undefined) {
    throw new BrokerError(
      'NotAllowed',
      `The topic is partitioned. Name one partition, such as ${fullName(topic.name)}-partition-0.`,
    );
  }
  const partition = { topicId: topic.id, number: onlyPartition ?? 0 };
  return { topic, partition, head: await requireHead(broker, partition) };
}

/** Offloads what comes before the id in the body, or all but the newest `sizeThreshold` bytes, or everything. */
async function startOffload(broker: Broker, target: Target, call: Call): Promise<Reply> {
  const { topic, partition, head } = target;
  const id = jsonBody(call, OFFLOAD_BODY);
  const keepBytes = integerQuery(call, 'sizeThreshold') ?? 0;
  if (keepBytes < 0)
    throw new BrokerError('InvalidRequest', 'The parameter sizeThreshold must be 0 or more.');
  const { slot } = await cutBySize(broker, partition, { ...head, start: head.sealed }, keepBytes);
  return start(
    broker,
    target,
    'offload',
    Math.max(0, Math.min(slot, (id?.ledgerId ?? Infinity) - topic.ledgerBase)),
  );
}

async function start(broker: Broker, target: Target, task: Task, toSlot: number): Promise<Reply> {
  if ((await statusOf(broker, target, task)).status === 'RUNNING') {
    throw new BrokerError('AlreadyExists', `The last ${task} is still running.`);
  }
  await requestTask(broker, target.partition, task, toSlot);
  return NO_CONTENT;
}

async function statusOf(
  broker: Broker,
  { partition, head }: Target,
  task: Task,
): Promise<{ status: string; lastError: string }> {
  const { toSlot, error } = (await readUpkeep(broker, partition)).tasks[task];
  const reachedSlot = task === 'offload' ? head.sealedSlot : horizonOf(head);
  if (error !== undefined) return { status: 'ERROR', lastError: error };
  if (toSlot === undefined) return { status: 'NOT_RUN', lastError: '' };
  return { status: reachedSlot < toSlot ? 'RUNNING' : 'SUCCESS', lastError: '' };
}

async function skipDamaged(broker: Broker, { topic, partition, head }: Target, call: Call): Promise<Reply> {
  const { name } = jsonBody(call, SKIP_BODY);
  const isOurs = [...OBJECT_KINDS, 'slots' as const].some((kind) =>
    name.startsWith(objectPrefix(kind, partition)),
  );
  if (!isOurs || !/\/\d{16}-[\w.]+$/.test(name)) {
    throw new BrokerError(
      'NotFound',
      `${quote(name)} is not stored by this topic. Give a name from its stats or from verify.`,
    );
  }
  const fault = await diagnose(broker, partition, head, name);
  if (fault === undefined)
    throw new BrokerError('PreconditionFailed', `${name} is not damaged, so nothing was skipped.`);
  await fault.skip();
  const { fromSlot, toSlot, messages } = fault;
  await updateHead(broker, partition, { add: { skippedMessages: messages } });
  broker.log.warn('Skipped damaged data', {
    segment: name,
    fromSlot,
    toSlot,
    messages,
    role: call.principal.role,
    ...partition,
  });
  await clearDamage(broker, partition, name);
  await requestUpkeep(broker, partition);
  await wakeSubscriptions(broker, topic);
  return json({ name, fromSlot, toSlot, messages });
}

function parseProgress(text: string | undefined): Progress | undefined {
  if (text === undefined) return undefined;
  const [, part, slot] = /^(log|compacted)-(\d{1,15})$/.exec(text) ?? [];
  if (part === 'log' || part === 'compacted') return { part, slot: Number(slot) };
  throw new BrokerError('InvalidRequest', 'The parameter from must be the `next` of an earlier reply.');
}
