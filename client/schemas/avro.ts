import avsc from 'avsc';
import { parseAvro } from '../../shared/wire/avro/types.ts';
import { quote } from '../../shared/wire/names.ts';
import { isJsonObject, parseDefinition, withoutByteOrderMark } from '../../shared/wire/schema-text.ts';
import type { Codec } from './codec.ts';

export function definitionText(definition: string | object): string {
  return typeof definition === 'string' ? withoutByteOrderMark(definition) : JSON.stringify(definition);
}

/** A number while that is exact, and a bigint beyond. avsc's own long throws there. */
function exactLong(): avsc.Type {
  const narrow = (value: bigint): number | bigint =>
    Number.isSafeInteger(Number(value)) ? Number(value) : value;
  return avsc.types.LongType.__with({
    fromBuffer: (buffer: Buffer) => narrow(buffer.readBigInt64LE()),
    toBuffer(value: number | bigint) {
      const buffer = Buffer.alloc(8);
      buffer.writeBigInt64LE(BigInt(value));
      return buffer;
    },
    fromJSON: Number,
    toJSON: Number,
    isValid: (value: unknown) =>
      typeof value === 'bigint' ? BigInt.asIntN(64, value) === value : Number.isSafeInteger(value),
    compare: (a: bigint, b: bigint) => Number(a > b) - Number(a < b),
  }) as avsc.Type;
}

function compile(text: string, adjust: (record: Record<string, unknown>) => object): avsc.Type {
  const definition = JSON.parse(withoutByteOrderMark(text), (_key, value: unknown) =>
    isJsonObject(value) && value.type === 'record' && Array.isArray(value.fields) ? adjust(value) : value,
  ) as avsc.Schema;
  const long = exactLong();
  return avsc.Type.forSchema(definition, {
    omitRecordMethods: true,
    typeHook: (schema) =>
      schema === 'long' || (schema as { type?: unknown }).type === 'long' ? long : undefined,
  });
}

type Field = { readonly type: unknown; readonly default?: unknown };

function mapFields(record: Record<string, unknown>, change: (field: Field) => Field): object {
  return { ...record, fields: (record.fields as Field[]).map(change) };
}

/** Pulsar accepts the default null on any field, and avsc only where null comes first. */
function withUsableDefault(field: Field): Field {
  return field.default === null && [field.type].flat()[0] !== 'null'
    ? { ...field, default: undefined }
    : field;
}

export function avroCodec<T>(definition: string | object): Codec<T> {
  const schema = definitionText(definition);
  parseAvro(parseDefinition(schema));
  const type = compile(schema, (record) => mapFields(record, withUsableDefault));
  return {
    info: { type: 'AVRO', schema, properties: {} },
    encode(value) {
      try {
        return type.toBuffer(value);
      } catch (error) {
        type.isValid(value, { errorHook: complain });
        throw error;
      }
    },
    readerOf(writer) {
      if (writer.schema === schema) return (payload) => type.fromBuffer(asBuffer(payload)) as T;
      const writerNames: string[] = [];
      const written = compile(writer.schema, (record) => {
        writerNames.push(String(record.name));
        return mapFields(record, (field) => ({ ...field, default: undefined }));
      });
      // The registry, like Pulsar's, lets a record change its name. To avsc the old name must be an alias.
      const renamed = writerNames.filter((name) => !schema.includes(JSON.stringify(name)));
      const reader = compile(schema, (record) => ({
        ...mapFields(record, withUsableDefault),
        aliases: [...((record.aliases as string[] | undefined) ?? []), ...renamed],
      }));
      const resolver = reader.createResolver(written, { ignoreNamespaces: true });
      return (payload) => reader.fromBuffer(asBuffer(payload), resolver) as T;
    },
  };
}

function complain(path: string[], value: unknown, type: avsc.Type): never {
  const subject = path.length === 0 ? 'it' : `field ${quote(path.join('.'))}`;
  const expected = type.name ?? type.typeName.replace('abstract:', '').replace(/:.*/, '');
  throw new Error(value === undefined ? `${subject} is missing` : `${subject} is not a valid ${expected}`);
}

function asBuffer({ buffer, byteOffset, length }: Uint8Array): Buffer {
  return Buffer.from(buffer, byteOffset, length);
}
