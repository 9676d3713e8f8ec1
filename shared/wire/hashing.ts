import { toUtf8 } from './bytes.ts';

export const HASHING_SCHEMES = ['JavaStringHash', 'Murmur3_32Hash'] as const;
export type HashingScheme = (typeof HASHING_SCHEMES)[number];

// Pulsar drops the sign bit rather than take the absolute value.
const MASK = 0x7fffffff;

/** Java's `String.hashCode`, over UTF-16 code units. */
export function javaStringHash(key: string): number {
  let hash = 0;
  for (let at = 0; at < key.length; at++) hash = (Math.imul(hash, 31) + key.charCodeAt(at)) | 0;
  return hash & MASK;
}

/** MurmurHash3, x86 32-bit, seed 0. */
export function murmur3(bytes: Uint8Array): number {
  const whole = bytes.length & ~3;
  let hash = 0;
  for (let at = 0; at < whole; at += 4) {
    const block = bytes[at]! | (bytes[at + 1]! << 8) | (bytes[at + 2]! << 16) | (bytes[at + 3]! << 24);
    hash = (Math.imul(rotate(hash ^ scramble(block), 13), 5) + 0xe6546b64) | 0;
  }
  let tail = 0;
  for (let at = bytes.length - 1; at >= whole; at--) tail = (tail << 8) | bytes[at]!;
  hash ^= scramble(tail) ^ bytes.length;
  hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
  hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35);
  return (hash ^ (hash >>> 16)) & MASK;
}

function scramble(block: number): number {
  return Math.imul(rotate(Math.imul(block, 0xcc9e2d51), 15), 0x1b873593);
}

function rotate(value: number, bits: number): number {
  return (value << bits) | (value >>> (32 - bits));
}

/** The log that a key goes to: 0 on a topic without partitions. */
export function partitionFor(
  key: string,
  partitions: number,
  scheme: HashingScheme = 'JavaStringHash',
): number {
  if (partitions <= 1) return 0;
  return (scheme === 'JavaStringHash' ? javaStringHash(key) : murmur3(toUtf8(key))) % partitions;
}
