import type { Broker } from '../broker.ts';
import type { Attributes, Item, Key } from '../ports.ts';
import { ABSENT, assertReadable, equals, FORMAT_VERSION } from '../table.ts';
import { BrokerError } from '../wire/errors.ts';
import { packJson, unpackJson } from './packing.ts';

// A client joins every partition of a topic at once, and each join is one of these.
const MAX_ATTEMPTS = 40;
const MAX_PAUSE_MS = 250;
const MAX_DOCUMENT_BYTES = 300 * 1024;

export function documentOf<T>(item: Item): T {
  assertReadable(item);
  return unpackJson<T>(item.body as Uint8Array);
}

export type Change<T> =
  | { readonly kind: 'keep' | 'delete' }
  | { readonly kind: 'put'; readonly value: T; readonly attributes: Attributes };

/** Changes an item that holds one JSON value, by compare-and-set. `decide` may run several times. */
export async function changeDocument<T>(
  broker: Broker,
  key: Key,
  decide: (current: T | undefined) => Change<T> | Promise<Change<T>>,
): Promise<T | undefined> {
  const stamps: string[] = [];
  for (let attempt = 1; attempt <= MAX_ATTEMPTS; attempt++) {
    const item = await broker.table.get(key);
    const current = item && documentOf<T>(item);
    // A resent write fails against its own first try.
    if (item !== undefined && stamps.includes(item.stamp as string)) return current;
    const change = await decide(current);
    const unchanged = item === undefined ? ABSENT : equals('stamp', item.stamp as string);
    if (change.kind === 'put') {
      const [stamp, body] = [broker.random.id(10), packJson(change.value)];
      if (body.length > MAX_DOCUMENT_BYTES) {
        throw new BrokerError(
          'LimitExceeded',
          `A subscription's consumers and their options take at most ${MAX_DOCUMENT_BYTES} bytes.`,
        );
      }
      stamps.push(stamp);
      if (await broker.table.put({ ...key, ...change.attributes, v: FORMAT_VERSION, stamp, body }, unchanged))
        return change.value;
    } else if (change.kind === 'keep' || item === undefined) return current;
    else if (await broker.table.delete(key, unchanged)) return undefined;
    await broker.clock.sleep(Math.ceil(broker.random.fraction() * Math.min(MAX_PAUSE_MS, 4 * 2 ** attempt)));
  }
  throw new BrokerError('Unavailable', 'Too many clients are changing this subscription at once. Try again.');
}
