import type { Broker } from '../broker.ts';
import { resolveTopic } from '../catalog/topics.ts';
import type { ResolvedTopic, Topic } from '../catalog/types.ts';
import {
  ADMIN_TOPIC,
  ANY_ACTION,
  bytes,
  flag,
  integer,
  json,
  TOPIC,
  type Call,
  type Reply,
  type Route,
} from '../http/route.ts';
import { requireHead } from '../log/head.ts';
import { idOf, partitionsOf } from '../log/partitions.ts';
import { readRun } from '../log/read.ts';
import { lastMessage, positionAtTime } from '../log/search.ts';
import type { Head, Partition } from '../log/types.ts';
import { unpackNative } from '../native/unpack.ts';
import { toBase64 } from '../wire/base64.ts';
import { toUtf8 } from '../wire/bytes.ts';
import { BrokerError } from '../wire/errors.ts';
import { formatMessageId, indexOf, NO_MESSAGE_ID, parseMessageId } from '../wire/message-id.ts';
import { indexCount, type Delivery, type Message, type MessageId } from '../wire/message.ts';
import { fullName, partitionName } from '../wire/names.ts';
import { formatTime } from '../wire/times.ts';

// Clients and proxies commonly take 16 KB of headers in all.
const MAX_HEADER_VALUE_BYTES = 4 * 1024;
const HEADER_SAFE = /^[!-~]([ -~]*[!-~])?$/;

export async function resolvePersistent(broker: Broker, call: Call): Promise<ResolvedTopic> {
  if (!call.topicName.persistent) {
    throw new BrokerError(
      'NotAllowed',
      'A non-persistent topic stores no messages, so this does not apply to it',
    );
  }
  return resolveTopic(broker, call.topicName, { create: false });
}

/** For what Pulsar does only on a topic without partitions, or on one partition. */
export function onePartition({ topic, onlyPartition }: ResolvedTopic): Partition {
  if (topic.partitions === 0 || onlyPartition !== undefined) return partitionsOf(topic, onlyPartition)[0]!;
  const example = fullName(partitionName(topic.name, 0));
  throw new BrokerError('NotAllowed', `This topic has partitions. Name one of them, such as ${example}.`);
}

/** Pulsar's `MessageIdImpl`, with -1:-1 for a log that holds nothing. */
export async function lastId(
  broker: Broker,
  topic: Topic,
  partition: Partition,
  head: Head,
): Promise<object> {
  const last = await lastMessage(broker, partition, head);
  const id = idOf(topic, partition, last?.slot ?? 0, (last?.index ?? 0) - (last?.batchIndex ?? 0));
  const { ledgerId, entryId } = last === undefined ? NO_MESSAGE_ID : id;
  return { ledgerId, entryId, partitionIndex: id.partition, batchIndex: last?.batchIndex };
}

/** The payload, with everything else in Pulsar's headers. Of an official client's batch it gives one message. */
export function messageReply(delivery: Omit<Delivery, 'redeliveryCount'>): Reply {
  const { ledgerId, entryId, batchIndex, publishTimeMs } = delivery;
  const message = delivery.message.native
    ? unpackNative(delivery.message)[batchIndex ?? 0]!
    : delivery.message;
  const { key, properties, producerName, eventTimeMs, deliverAtMs } = message;
  const encodesKey = key !== undefined && !HEADER_SAFE.test(key);
  const values = {
    'X-Pulsar-Message-ID': `${ledgerId}:${entryId}`,
    'X-Pulsar-publish-time': formatTime(publishTimeMs),
    'X-Pulsar-event-time': eventTimeMs && formatTime(eventTimeMs),
    'X-Pulsar-deliver-at-time': deliverAtMs && formatTime(deliverAtMs),
    'X-Pulsar-partition-key': encodesKey ? toBase64(toUtf8(key)) : key,
    'X-Pulsar-partition-key-b64-encoded': encodesKey ? 'true' : undefined,
    'X-Pulsar-producer-name': producerName?.replace(/[^ -~]+/g, encodeURIComponent),
    'X-Pulsar-sequence-id': message.sequenceId,
    'X-Pulsar-replicated-from': message.replicatedFrom,
    'X-Pulsar-PROPERTY': properties && asciiJson(properties),
    'X-Geminga-Batch-Index': batchIndex,
  };
  const headers: Record<string, string> = {};
  const omitted: string[] = [];
  for (const [name, value] of Object.entries(values)) {
    if (value === undefined) continue;
    if (String(value).length > MAX_HEADER_VALUE_BYTES) omitted.push(name);
    else headers[name] = String(value);
  }
  if (omitted.length > 0) headers['X-Geminga-Omitted'] = omitted.join(', ');
  return bytes(message.payload, headers);
}

function asciiJson(value: unknown): string {
  return JSON.stringify(value).replace(
    /[^ -~]/g,
    (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** The message as it is stored, with its place if that is in an official client's batch. */
async function readMessage(
  broker: Broker,
  topic: Topic,
  partition: Partition,
  id: MessageId,
): Promise<{ message: Message; offset: number; publishTimeMs: number }> {
  const head = await requireHead(broker, partition);
  const slot = id.ledgerId - topic.ledgerBase;
  // A compacted read still delivers from below the start mark, so its payload links must work too.
  const request = {
    fromSlot: slot,
    toSlot: slot + 1,
    maxMessages: 1,
    maxBytes: 1,
    compacted: slot < head.start.slot,
  };
  const entry =
    slot >= 0 && slot < head.nextSlot
      ? (await readRun(broker, partition, head, request)).entries[0]
      : undefined;
  if (entry?.kind === 'messages' && entry.slot === slot && !entry.superseded?.has(indexOf(id))) {
    let offset = indexOf(id) - entry.firstIndex;
    for (const message of offset < 0 ? [] : entry.messages) {
      if (offset < indexCount(message)) return { message, offset, publishTimeMs: entry.publishTimeMs };
      offset -= indexCount(message);
    }
  }
  throw new BrokerError(
    'NotFound',
    `Message ${formatMessageId(id)} is not in the topic. Retention may have removed it.`,
  );
}

async function getEntry(broker: Broker, call: Call): Promise<Reply> {
  const resolved = await resolvePersistent(broker, call);
  const partition = onePartition(resolved);
  const [ledgerId, entryId] = [
    integer('The ledger', call.param('ledger')),
    integer('The entry', call.param('entry')),
  ];
  const id = { ...idOf(resolved.topic, partition, 0, entryId), ledgerId };
  const { message, offset, publishTimeMs } = await readMessage(broker, resolved.topic, partition, id);
  const batchIndex = message.native?.batchSize === undefined ? undefined : offset;
  return messageReply({ ledgerId, entryId: entryId - offset, batchIndex, publishTimeMs, message });
}

/** Where a delivery's `payloadUrl` leads. With `native=true` it gives an official client's bytes unopened. */
async function getPayload(broker: Broker, call: Call): Promise<Reply> {
  const { topic, onlyPartition } = await resolvePersistent(broker, call);
  const id = parseMessageId(call.param('id'));
  const number = onlyPartition ?? Math.max(0, id.partition);
  if (number >= Math.max(1, topic.partitions))
    throw new BrokerError('NotFound', `The topic has no partition ${number}`);
  const { message, offset } = await readMessage(broker, topic, { topicId: topic.id, number }, id);
  return bytes((flag(call, 'native') ? message : unpackNative(message)[offset]!).payload);
}

async function getLastId(broker: Broker, call: Call): Promise<Reply> {
  const resolved = await resolvePersistent(broker, call);
  const partition = onePartition(resolved);
  return json(await lastId(broker, resolved.topic, partition, await requireHead(broker, partition)));
}

async function getIdAtTime(broker: Broker, call: Call): Promise<Reply> {
  const resolved = await resolvePersistent(broker, call);
  const partition = onePartition(resolved);
  const head = await requireHead(broker, partition);
  const { position } = await positionAtTime(broker, partition, head, integer('The time', call.param('time')));
  if (position.slot >= head.nextSlot)
    throw new BrokerError('NotFound', 'No message was published at or after that time');
  const id = idOf(resolved.topic, partition, position.slot, position.index);
  return json({ ledgerId: id.ledgerId, entryId: id.entryId, partitionIndex: id.partition });
}

const READER = { method: 'GET', access: { topic: ['read'] } } as const;

export const MESSAGE_ROUTES: readonly Route[] = [
  { method: 'GET', path: `${ADMIN_TOPIC}/lastMessageId`, access: { topic: ANY_ACTION }, handle: getLastId },
  {
    method: 'GET',
    path: `${ADMIN_TOPIC}/messageid/{time:int}`,
    access: { topic: ANY_ACTION },
    handle: getIdAtTime,
  },
  { ...READER, path: `${ADMIN_TOPIC}/ledger/{ledger:int}/entry/{entry:int}`, handle: getEntry },
  { ...READER, path: `/geminga/v1/payloads/${TOPIC}/{id}`, handle: getPayload },
];
