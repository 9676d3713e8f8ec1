/** Pulsar's types without a definition. Numbers are big-endian. */
import { fromUtf8, isWellFormed, toUtf8 } from '../../shared/wire/bytes.ts';
import { PRIMITIVE_BYTES, type PrimitiveType } from '../../shared/wire/schema.ts';
import type { Codec } from './codec.ts';

export interface PrimitiveValues {
  STRING: string;
  BYTES: Uint8Array;
  NONE: Uint8Array;
  BOOLEAN: boolean;
  INT8: number;
  INT16: number;
  INT32: number;
  INT64: bigint;
  FLOAT: number;
  DOUBLE: number;
  DATE: Date;
  TIME: Date;
  TIMESTAMP: Date;
  INSTANT: { epochSecond: bigint; nano: number };
  /** Days since 1970-01-01. */
  LOCAL_DATE: bigint;
  /** Nanoseconds since midnight. */
  LOCAL_TIME: bigint;
  LOCAL_DATE_TIME: { epochDay: bigint; nanoOfDay: bigint };
}

type Format<T> = readonly [write: (view: DataView, value: T) => void, read: (view: DataView) => T];

function whole(value: number | bigint, bits: number): bigint {
  const exact = typeof value === 'bigint' || Number.isSafeInteger(value) ? BigInt(value) : undefined;
  if (exact === undefined || BigInt.asIntN(bits, exact) !== exact)
    throw new Error(`it is not a whole number of ${bits} bits`);
  return exact;
}

function required<T>(value: T, kind: 'number' | 'boolean' | 'string'): T {
  if (typeof value !== kind) throw new Error(`it is not a ${kind}`);
  return value;
}

const LONG: Format<bigint> = [
  (view, value) => view.setBigInt64(0, whole(value, 64)),
  (view) => view.getBigInt64(0),
];
const TIME: Format<Date> = [
  (view, value) => LONG[0](view, whole(value.getTime(), 64)),
  (view) => new Date(Number(LONG[1](view))),
];

const FORMATS: { [K in Exclude<PrimitiveType, 'STRING' | 'BYTES' | 'NONE'>]: Format<PrimitiveValues[K]> } = {
  BOOLEAN: [
    (view, value) => view.setInt8(0, Number(required(value, 'boolean'))),
    (view) => view.getInt8(0) !== 0,
  ],
  INT8: [(view, value) => view.setInt8(0, Number(whole(value, 8))), (view) => view.getInt8(0)],
  INT16: [(view, value) => view.setInt16(0, Number(whole(value, 16))), (view) => view.getInt16(0)],
  INT32: [(view, value) => view.setInt32(0, Number(whole(value, 32))), (view) => view.getInt32(0)],
  INT64: LONG,
  FLOAT: [(view, value) => view.setFloat32(0, required(value, 'number')), (view) => view.getFloat32(0)],
  DOUBLE: [(view, value) => view.setFloat64(0, required(value, 'number')), (view) => view.getFloat64(0)],
  DATE: TIME,
  TIME,
  TIMESTAMP: TIME,
  INSTANT: [
    (view, { epochSecond, nano }) => {
      view.setBigInt64(0, whole(epochSecond, 64));
      view.setInt32(8, Number(whole(nano, 32)));
    },
    (view) => ({ epochSecond: view.getBigInt64(0), nano: view.getInt32(8) }),
  ],
  LOCAL_DATE: LONG,
  LOCAL_TIME: LONG,
  LOCAL_DATE_TIME: [
    (view, { epochDay, nanoOfDay }) => {
      view.setBigInt64(0, whole(epochDay, 64));
      view.setBigInt64(8, whole(nanoOfDay, 64));
    },
    (view) => ({ epochDay: view.getBigInt64(0), nanoOfDay: view.getBigInt64(8) }),
  ],
};

export function readText(payload: Uint8Array): string {
  const text = fromUtf8(payload);
  if (text === undefined) throw new Error('it is not UTF-8');
  return text;
}

function writeText(value: string): Uint8Array {
  if (!isWellFormed(required(value, 'string'))) throw new Error('it holds half of a surrogate pair');
  return toUtf8(value);
}

export function primitiveCodec(type: PrimitiveType): Codec<unknown> {
  const info = { type, schema: '', properties: {} };
  if (type === 'STRING') return { info, encode: writeText, readerOf: () => readText };
  if (type === 'BYTES' || type === 'NONE')
    return { info, encode: (value: Uint8Array) => value, readerOf: () => (payload) => payload };
  if (!Object.hasOwn(FORMATS, type))
    throw new Error(`${String(type)} is not one of ${Object.keys(PRIMITIVE_BYTES).join(', ')}`);
  const [write, read] = FORMATS[type] as Format<unknown>;
  const size = PRIMITIVE_BYTES[type];
  return {
    info,
    encode(value) {
      const payload = new Uint8Array(size);
      write(new DataView(payload.buffer), value);
      return payload;
    },
    readerOf: () => (payload) => {
      if (payload.length !== size) throw new Error(`${type} takes ${size} bytes, not ${payload.length}`);
      return read(new DataView(payload.buffer, payload.byteOffset, size));
    },
  };
}
