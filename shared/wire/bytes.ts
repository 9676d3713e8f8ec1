import { BrokerError } from './errors.ts';

const ENCODER = new TextEncoder();
// Without `ignoreBOM`, a key that starts with U+FEFF would lose it.
const DECODER = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true });
const LONE_SURROGATE = /\p{Surrogate}/u;
// Below this, a loop is quicker than a call into the runtime's codec.
const SHORT_TEXT = 24;

/** A varint of up to 2^53 takes at most this. */
export const MAX_VARINT_BYTES = 8;

/** False if the text has half of a surrogate pair, which UTF-8 cannot carry. */
export function isWellFormed(text: string): boolean {
  return !LONE_SURROGATE.test(text);
}

export function toUtf8(text: string): Uint8Array {
  return ENCODER.encode(text);
}

/** Undefined if the bytes are not UTF-8. */
export function fromUtf8(bytes: Uint8Array): string | undefined {
  try {
    return DECODER.decode(bytes);
  } catch {
    return undefined;
  }
}

export function utf8Length(text: string): number {
  let length = text.length;
  for (let at = 0; at < text.length; at++) {
    const unit = text.charCodeAt(at);
    if (unit < 0x80) continue;
    length += unit < 0x800 ? 1 : 2;
    if ((unit & 0xfc00) === 0xd800 && (text.charCodeAt(at + 1) & 0xfc00) === 0xdc00) at++;
  }
  return length;
}

export function varintLength(value: number): number {
  let length = 1;
  for (let limit = 0x80; value >= limit && length < MAX_VARINT_BYTES; limit *= 0x80) length++;
  return length;
}

/** A growing buffer. It throws `InvalidRequest` for a value that it could not write exactly. */
export class ByteWriter {
  #buffer: Uint8Array;
  #length = 0;

  constructor(expectedBytes: number = 64) {
    this.#buffer = new Uint8Array(expectedBytes);
  }

  get length(): number {
    return this.#length;
  }

  byte(value: number): this {
    this.#reserve(1);
    this.#buffer[this.#length++] = value;
    return this;
  }

  /** A whole number from 0 to 2^53 - 1, seven bits a byte, lowest first. */
  varint(value: number): this {
    if (!Number.isSafeInteger(value) || value < 0) throw unwritable(value, 'a whole number, 0 or more');
    let rest = value;
    // Bit operators work on 32 bits, and the low seven survive that.
    for (; rest >= 0x80; rest = Math.floor(rest / 0x80)) this.byte((rest & 0x7f) | 0x80);
    return this.byte(rest);
  }

  /** Any safe integer. The sign goes into the first byte by hand, since doubling could pass 2^53. */
  zigzag(value: number): this {
    if (!Number.isSafeInteger(value)) throw unwritable(value, 'a whole number');
    const magnitude = value < 0 ? -value - 1 : value;
    const first = ((magnitude & 0x3f) << 1) | (value < 0 ? 1 : 0);
    return magnitude < 0x40 ? this.byte(first) : this.byte(first | 0x80).varint(Math.floor(magnitude / 0x40));
  }

  /** Four bytes, lowest first. */
  uint32(value: number): this {
    for (let shift = 0; shift < 32; shift += 8) this.byte(value >>> shift);
    return this;
  }

  /** With no length before it. */
  raw(value: Uint8Array): this {
    this.#reserve(value.length);
    this.#buffer.set(value, this.#length);
    this.#length += value.length;
    return this;
  }

  /** Its length as a varint, then itself. */
  bytes(value: Uint8Array): this {
    return this.varint(value.length).raw(value);
  }

  /** As `bytes` of its UTF-8. */
  string(value: string): this {
    const length = utf8Length(value);
    const ascii = length === value.length;
    if (!ascii && !isWellFormed(value)) {
      throw new BrokerError('InvalidRequest', 'Text holds half of a surrogate pair, which is not Unicode.');
    }
    this.varint(length).#reserve(length);
    if (ascii && length <= SHORT_TEXT) {
      for (let at = 0; at < length; at++) this.#buffer[this.#length + at] = value.charCodeAt(at);
    } else {
      ENCODER.encodeInto(value, this.#buffer.subarray(this.#length));
    }
    this.#length += length;
    return this;
  }

  /** A view of what has been written, not a copy. */
  finish(): Uint8Array {
    return this.#buffer.subarray(0, this.#length);
  }

  #reserve(bytes: number): void {
    if (this.#length + bytes <= this.#buffer.length) return;
    const grown = new Uint8Array(Math.max(this.#length + bytes, this.#buffer.length * 2));
    grown.set(this.finish());
    this.#buffer = grown;
  }
}

function unwritable(value: number, expected: string): BrokerError {
  return new BrokerError('InvalidRequest', `Expected ${expected}, but got ${value}.`);
}

export function malformed(why: string): BrokerError {
  return new BrokerError('InvalidRequest', `Malformed binary data: ${why}.`);
}

/** Reads what `ByteWriter` wrote. Every read checks its bounds, and throws `InvalidRequest`. */
export class ByteReader {
  readonly #source: Uint8Array;
  #offset = 0;

  constructor(source: Uint8Array) {
    // A subclass's `subarray` is slower, and would hand that subclass on to callers.
    this.#source = new Uint8Array(source.buffer, source.byteOffset, source.length);
  }

  get offset(): number {
    return this.#offset;
  }

  get remaining(): number {
    return this.#source.length - this.#offset;
  }

  byte(): number {
    const value = this.#source[this.#offset];
    if (value === undefined) throw malformed('it ends too early');
    this.#offset++;
    return value;
  }

  varint(): number {
    let value = 0;
    for (let length = 0, scale = 1; length < MAX_VARINT_BYTES; length++, scale *= 0x80) {
      const byte = this.byte();
      value += (byte & 0x7f) * scale;
      if (byte < 0x80 && value <= Number.MAX_SAFE_INTEGER) return value;
    }
    throw malformed('a number is too large');
  }

  zigzag(): number {
    const first = this.byte();
    const magnitude = ((first & 0x7f) >> 1) + (first < 0x80 ? 0 : this.varint() * 0x40);
    const value = first & 1 ? -magnitude - 1 : magnitude;
    if (!Number.isSafeInteger(value)) throw malformed('a number is too large');
    return value;
  }

  uint32(): number {
    return (this.byte() | (this.byte() << 8) | (this.byte() << 16) | (this.byte() << 24)) >>> 0;
  }

  /** A varint that counts items of at least one byte each, so that a false count allocates nothing. */
  count(): number {
    const count = this.varint();
    if (count > this.remaining) throw malformed('it counts more items than it holds');
    return count;
  }

  /** A view of the source, not a copy. */
  raw(length: number): Uint8Array {
    if (length > this.remaining) throw malformed('it ends too early');
    this.#offset += length;
    return this.#source.subarray(this.#offset - length, this.#offset);
  }

  bytes(): Uint8Array {
    return this.raw(this.varint());
  }

  string(): string {
    const text = fromUtf8(this.bytes());
    if (text === undefined) throw malformed('a string is not UTF-8');
    return text;
  }

  end(): void {
    if (this.remaining > 0) throw malformed('bytes are left over at its end');
  }
}
