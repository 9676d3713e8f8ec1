import avsc from 'avsc';
import { whyUnreadable } from '../../shared/wire/avro/resolution.ts';
import { parseAvro } from '../../shared/wire/avro/types.ts';
import { quote } from '../../shared/wire/names.ts';
import { isJsonObject, parseDefinition, withoutByteOrderMark } from '../../shared/wire/schema-text.ts';
import { converter } from './avro-convert.ts';
import type { Codec } from './codec.ts';

const NUMBERS = new Set<unknown>(['int', 'long', 'float', 'double']);
const WrappedUnion = avsc.types.WrappedUnionType as new (schema: unknown, options: unknown) => avsc.Type;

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

function kindOf(schema: unknown): unknown {
  return isJsonObject(schema) ? schema.type : schema;
}

function compile(text: string, adjust: (field: Field) => Field, wrapUnions?: true): avsc.Type {
  const definition = JSON.parse(withoutByteOrderMark(text), (_key, value: unknown) =>
    isJsonObject(value) && value.type === 'record' && Array.isArray(value.fields)
      ? { ...value, fields: (value.fields as Field[]).map(adjust) }
      : value,
  ) as avsc.Schema;
  const long = exactLong();
  return avsc.Type.forSchema(definition, {
    omitRecordMethods: true,
    wrapUnions,
    typeHook(schema, options) {
      if (!Array.isArray(schema)) return kindOf(schema) === 'long' ? long : undefined;
      // avsc wraps a union of two kinds of number, but does not know that this long is one.
      const numbers = schema.filter((branch) => NUMBERS.has(kindOf(branch)));
      return numbers.length > 1 ? new WrappedUnion(schema, options) : undefined;
    },
  });
}

type Field = { readonly type: unknown; readonly default?: unknown };

/** Pulsar accepts the default null on any field, and avsc only where null comes first. */
function withUsableDefault(field: Field): Field {
  return field.default === null && [field.type].flat()[0] !== 'null'
    ? { ...field, default: undefined }
    : field;
}

export function avroCodec<T>(definition: string | object): Codec<T> {
  const schema = definitionText(definition);
  const own = parseAvro(parseDefinition(schema));
  const type = compile(schema, withUsableDefault);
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
      const theirs = parseAvro(parseDefinition(writer.schema));
      const why = whyUnreadable(own, theirs);
      if (why !== undefined) throw new Error(why);
      const written = compile(writer.schema, (field) => ({ ...field, default: undefined }), true);
      const convert = converter(own, type, theirs);
      return (payload) => convert(written.fromBuffer(asBuffer(payload))) as T;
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
