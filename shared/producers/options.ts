import * as v from 'valibot';
import { isReplicatorName } from '../replication/names.ts';
import { fromBase64 } from '../wire/base64.ts';
import { fromUtf8 } from '../wire/bytes.ts';
import { BrokerError } from '../wire/errors.ts';
import { HASHING_SCHEMES } from '../wire/hashing.ts';
import { checkClientName, quote } from '../wire/names.ts';

export const ACCESS_MODES = ['Shared', 'Exclusive', 'WaitForExclusive', 'ExclusiveWithFencing'] as const;
export type AccessMode = (typeof ACCESS_MODES)[number];

export const COMPRESSION_TYPES = ['NONE', 'LZ4', 'ZLIB', 'ZSTD', 'SNAPPY'] as const;

function oneOf<const T extends readonly string[]>(values: T): v.GenericSchema<string, T[number]> {
  return v.picklist(values, `must be one of ${values.join(', ')}`);
}

function wholeNumber(min: number): v.GenericSchema<string, number> {
  const message = `must be a whole number, ${min} or more`;
  return v.pipe(v.string(), v.regex(/^-?\d{1,15}$/, message), v.transform(Number), v.minValue(min, message));
}

const QUERY = v.object({
  producerName: v.optional(v.string()),
  initialSequenceId: v.optional(wholeNumber(-1)),
  hashingScheme: v.optional(oneOf(HASHING_SCHEMES), 'JavaStringHash'),
  messageRoutingMode: v.optional(oneOf(['SinglePartition', 'RoundRobinPartition', 'CustomPartition'])),
  encryptionKeys: v.optional(v.string()),

  // These tune the Java client inside Pulsar's proxy. There is none here, and no message depends on them.
  sendTimeoutMillis: v.optional(wholeNumber(0)),
  batchingMaxMessages: v.optional(wholeNumber(0)),
  batchingMaxPublishDelay: v.optional(wholeNumber(0)),
  maxPendingMessages: v.optional(wholeNumber(0)),
  compressionType: v.optional(oneOf(COMPRESSION_TYPES)),

  extension: v.optional(oneOf(['1'])),
  deduplicate: v.optional(oneOf(['true', 'false', 'policy']), 'false'),
  replaces: v.optional(v.string()),
  connectionId: v.optional(v.string()),
  accessMode: v.optional(oneOf(ACCESS_MODES), 'Shared'),
  topicEpoch: v.optional(wholeNumber(0)),
  schemaVersion: v.optional(wholeNumber(0)),
});

export type ProducerOptions = Readonly<v.InferOutput<typeof QUERY>>;

const ENCRYPTION_KEYS = v.pipe(
  v.record(v.string(), v.looseObject({ keyValue: v.string() })),
  v.minEntries(1),
);

export function invalidParameter(why: string): BrokerError {
  return new BrokerError('InvalidRequest', `Invalid query params: ${why}`);
}

export function readOptions(query: ReadonlyMap<string, string>): ProducerOptions {
  const result = v.safeParse(QUERY, Object.fromEntries(query), { abortEarly: true });
  if (!result.success) {
    const name = v.getDotPath(result.issues[0]) ?? '';
    throw invalidParameter(`${name} ${result.issues[0].message}, not ${quote(query.get(name) ?? '')}`);
  }
  try {
    if (result.output.producerName !== undefined) checkProducerName(result.output.producerName);
  } catch (error) {
    throw invalidParameter((error as Error).message);
  }
  return result.output;
}

export function checkProducerName(name: string): void {
  checkClientName('producer', name);
  if (isReplicatorName(name)) {
    throw new BrokerError('InvalidName', `The producer name ${quote(name)} is reserved for replication.`);
  }
}

/** The keys of a client that encrypts for itself. Bare key names would ask the broker to encrypt. */
export function readEncryptionKeys({ encryptionKeys }: ProducerOptions): unknown {
  if (encryptionKeys === undefined || encryptionKeys === '') return undefined;
  try {
    // A client that did not percent-encode its base64 has had each `+` read as a space.
    const keys: unknown = JSON.parse(fromUtf8(fromBase64(encryptionKeys.replaceAll(' ', '+'))) ?? '');
    v.parse(ENCRYPTION_KEYS, keys);
    return keys;
  } catch {
    throw invalidParameter(
      'encryptionKeys with key names asks the broker to encrypt, and it holds no keys. ' +
        'Encrypt in the client, and give base64 of {"name":{"keyValue":"…","metadata":{}}}.',
    );
  }
}
