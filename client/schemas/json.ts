import { parseAvro, type AvroType } from '../../shared/wire/avro/types.ts';
import { whyNotJson } from '../../shared/wire/avro/values.ts';
import { toUtf8 } from '../../shared/wire/bytes.ts';
import { isJsonObject, parseDefinition } from '../../shared/wire/schema-text.ts';
import { definitionText } from './avro.ts';
import type { Codec } from './codec.ts';
import { readText } from './primitives.ts';

export function jsonCodec<T>(definition: string | object): Codec<T> {
  const schema = definitionText(definition);
  const type = parseAvro(parseDefinition(schema));
  const check = (value: unknown, bytes: number): void => {
    const why = whyNotJson(type, value, bytes);
    if (why !== undefined) throw new Error(why);
  };
  return {
    info: { type: 'JSON', schema, properties: {} },
    encode(value) {
      const text = JSON.stringify(value ?? null);
      // What is checked is what is sent: `stringify` drops undefined, and turns a Date into text.
      check(JSON.parse(text), text.length);
      return toUtf8(text);
    },
    readerOf: () => (payload) => {
      const value = resolve(type, JSON.parse(readText(payload)));
      check(value, payload.length);
      return value as T;
    },
  };
}

/** Gives each record the reader's fields: by name, else by alias, else its default. */
function resolve(type: AvroType, value: unknown): unknown {
  if (type.kind === 'union') {
    const kinds = Array.isArray(value) ? ['array'] : ['record', 'map'];
    const [only, another] = type.branches.filter(({ kind }) => kinds.includes(kind));
    // JSON does not say which of two records it is.
    return only === undefined || another !== undefined ? value : resolve(only, value);
  }
  if (type.kind === 'array' && Array.isArray(value)) return value.map((item) => resolve(type.of, item));
  if (!isJsonObject(value)) return value;
  if (type.kind === 'map')
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, resolve(type.of, item)]));
  if (type.kind !== 'record') return value;
  return Object.fromEntries(
    type.fields.flatMap((field) => {
      const source = [field.name, ...field.aliases].find((name) => Object.hasOwn(value, name));
      if (source !== undefined) return [[field.name, resolve(field.type, value[source])]];
      const fallback = field.default?.value ?? null;
      const usable = fallback !== null || whyNotJson(field.type, null, 0) === undefined;
      return usable ? [[field.name, structuredClone(fallback)]] : [];
    }),
  );
}
