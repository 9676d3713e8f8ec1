import { parseDefinition, splitInlinePayload, splitKeyValue } from '../../shared/wire/schema-text.ts';
import { isPrimitive, type SchemaInfo } from '../../shared/wire/schema.ts';
import { decoderOf, type Codec } from './codec.ts';

export interface KeyValue<K, V> {
  readonly key: K | null;
  readonly value: V | null;
}

/** Pulsar's INLINE encoding: the payload holds both. */
export function keyValueCodec<K, V>(key: Codec<K>, value: Codec<V>): Codec<KeyValue<K, V>> {
  const definitionOf = ({ type, schema }: SchemaInfo): unknown =>
    isPrimitive(type) ? '' : parseDefinition(schema);
  const describe = (side: string, { type }: SchemaInfo): Record<string, string> => ({
    [`${side}.schema.name`]: side,
    [`${side}.schema.type`]: type,
    [`${side}.schema.properties`]: '{}',
  });
  return {
    info: {
      type: 'KEY_VALUE',
      schema: JSON.stringify({ key: definitionOf(key.info), value: definitionOf(value.info) }),
      properties: {
        ...describe('key', key.info),
        ...describe('value', value.info),
        'kv.encoding.type': 'INLINE',
      },
    },
    encode(pair) {
      const parts = [
        pair.key === null ? null : key.encode(pair.key),
        pair.value === null ? null : value.encode(pair.value),
      ];
      const payload = new Uint8Array(parts.reduce((sum, part) => sum + 4 + (part?.length ?? 0), 0));
      let offset = 0;
      for (const part of parts) {
        new DataView(payload.buffer).setInt32(offset, part?.length ?? -1);
        payload.set(part ?? [], offset + 4);
        offset += 4 + (part?.length ?? 0);
      }
      return payload;
    },
    readerOf(writer) {
      const written = splitKeyValue(writer);
      if (written.separated)
        throw new Error('its kv.encoding.type is SEPARATED, and only INLINE is read as a pair');
      const readKey = decoderOf(key, written.key);
      const readValue = decoderOf(value, written.value);
      return (payload) => {
        const parts = splitInlinePayload(payload);
        if (parts === undefined) throw new Error('it is not a key and a value, each after its length');
        return { key: parts[0] && readKey(parts[0]), value: parts[1] && readValue(parts[1]) };
      };
    },
  };
}
