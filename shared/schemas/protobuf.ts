/** Pulsar's PROTOBUF_NATIVE. Descriptors are read with protobufjs's bare reader, since its decoders are generated code. */
import protobuf from 'protobufjs/minimal.js';
import { fromBase64 } from '../wire/base64.ts';
import { quote } from '../wire/names.ts';
import { invalidSchema, isJsonObject, MAX_DEFINITION_DEPTH } from '../wire/schema-text.ts';
import { Walk } from '../wire/walk.ts';

interface ProtoField {
  readonly name: string;
  readonly type: string;
  readonly repeated: boolean;
  readonly required: boolean;
  /** Its message or enum: in full after a dot, else relative to the field's own message. */
  readonly typeName: string;
}

export interface ProtoSchema {
  readonly root: string;
  /** By full name, and then by field number. */
  readonly messages: ReadonlyMap<string, ReadonlyMap<number, ProtoField>>;
}

// Field numbers in descriptor.proto.
const SET = { file: 1 };
const FILE = { package: 2, message: 4 };
const MESSAGE = { name: 1, field: 2, nested: 3 };
const FIELD = { name: 1, number: 3, label: 4, type: 5, typeName: 6 };
const LABEL = { required: 2, repeated: 3 };
const TYPES =
  'unknown double float int64 uint64 int32 fixed64 fixed32 bool string group message bytes uint32 enum sfixed32 sfixed64 sint32 sint64'.split(
    ' ',
  );
// Protobuf's own list of the types that a field may change between.
const INTERCHANGEABLE = [
  ['int32', 'uint32', 'int64', 'uint64', 'bool', 'enum'],
  ['sint32', 'sint64'],
  ['string', 'bytes'],
  ['fixed32', 'sfixed32'],
  ['fixed64', 'sfixed64'],
];
const VARINT = 0;
const LENGTH_DELIMITED = 2;
const MAX_RESOLUTION_STEPS = 1_000_000;

/** One encoded message's varints and byte strings, by field number. */
class Fields {
  readonly #numbers = new Map<number, number>();
  readonly #blocks = new Map<number, Uint8Array[]>();

  constructor(bytes: Uint8Array) {
    const reader = protobuf.Reader.create(bytes);
    while (reader.pos < reader.len) {
      const tag = reader.uint32();
      const number = tag >>> 3;
      if ((tag & 7) === VARINT) this.#numbers.set(number, reader.int32());
      else if ((tag & 7) !== LENGTH_DELIMITED) reader.skipType(tag & 7);
      else if (this.#blocks.has(number)) this.#blocks.get(number)!.push(reader.bytes());
      else this.#blocks.set(number, [reader.bytes()]);
    }
  }

  number(field: number): number {
    return this.#numbers.get(field) ?? 0;
  }

  text(field: number): string {
    return new TextDecoder().decode(this.#blocks.get(field)?.at(-1));
  }

  list(field: number): Fields[] {
    return (this.#blocks.get(field) ?? []).map((bytes) => new Fields(bytes));
  }
}

/** Throws `InvalidSchema`. */
export function parseProtobuf(definition: unknown): ProtoSchema {
  const { fileDescriptorSet, rootMessageTypeName: root } = isJsonObject(definition) ? definition : {};
  if (typeof fileDescriptorSet !== 'string' || typeof root !== 'string') {
    throw invalidSchema(
      'a PROTOBUF_NATIVE definition needs fileDescriptorSet, in base64, and rootMessageTypeName',
    );
  }
  const messages = new Map<string, Map<number, ProtoField>>();
  const add = (scope: string, message: Fields, depth: number): void => {
    if (depth > MAX_DEFINITION_DEPTH) throw new Error('too deep');
    const name = scope === '' ? message.text(MESSAGE.name) : `${scope}.${message.text(MESSAGE.name)}`;
    messages.set(
      name,
      new Map(message.list(MESSAGE.field).map((field) => [field.number(FIELD.number), fieldOf(field)])),
    );
    for (const nested of message.list(MESSAGE.nested)) add(name, nested, depth + 1);
  };
  try {
    for (const file of new Fields(fromBase64(fileDescriptorSet)).list(SET.file)) {
      for (const message of file.list(FILE.message)) add(file.text(FILE.package), message, 1);
    }
  } catch (cause) {
    throw invalidSchema(
      `fileDescriptorSet is not a FileDescriptorSet of at most ${MAX_DEFINITION_DEPTH} levels`,
      cause,
    );
  }
  if (!messages.has(root)) throw invalidSchema(`fileDescriptorSet has no message ${quote(root)}`);
  return { root, messages };
}

function fieldOf(field: Fields): ProtoField {
  return {
    name: field.text(FIELD.name),
    type: TYPES[field.number(FIELD.type)] ?? 'unknown',
    repeated: field.number(FIELD.label) === LABEL.repeated,
    required: field.number(FIELD.label) === LABEL.required,
    typeName: field.text(FIELD.typeName),
  };
}

/** The full name of the field's message, or '' if it holds something else. */
function messageOf({ messages }: ProtoSchema, owner: string, { type, typeName }: ProtoField): string {
  if (type !== 'message' && type !== 'group') return '';
  if (typeName.startsWith('.')) return typeName.slice(1);
  const scopes = owner.split('.', MAX_DEFINITION_DEPTH);
  const candidates = scopes.map((_, dropped) =>
    [...scopes.slice(0, scopes.length - dropped), typeName].join('.'),
  );
  return candidates.find((name) => messages.has(name)) ?? typeName;
}

/** Pulsar compares only the root's name. This also finds a field number that has changed its meaning. */
export function whyUnreadableProtobuf(reader: ProtoSchema, writer: ProtoSchema): string | undefined {
  if (reader.root !== writer.root)
    return `the root message was ${quote(writer.root)}, and is read as ${quote(reader.root)}`;
  const walk = new Walk(MAX_RESOLUTION_STEPS);
  const begun = new Set<string>();
  const shown = (field: ProtoField): string => (field.repeated ? `repeated ${field.type}` : field.type);

  function resolve(readName: string, writtenName: string): boolean {
    const pair = JSON.stringify([readName, writtenName]);
    if (begun.has(pair)) return true;
    begun.add(pair);
    return [...(reader.messages.get(readName) ?? [])].every(([number, field]) =>
      walk.into(field.name, () => {
        if (!walk.step()) return false;
        const written = writer.messages.get(writtenName)?.get(number);
        if (field.required && !written?.required) return walk.fail('is required, and may not be in the data');
        if (written === undefined) return true;
        const sameKind =
          field.type === written.type ||
          INTERCHANGEABLE.some((group) => group.includes(field.type) && group.includes(written.type));
        if (!sameKind || field.repeated !== written.repeated) {
          return walk.fail(
            `(number ${number}) was written as ${shown(written)}, and is read as ${shown(field)}`,
          );
        }
        return resolve(messageOf(reader, readName, field), messageOf(writer, writtenName, written));
      }),
    );
  }

  return resolve(reader.root, writer.root) ? undefined : walk.problem;
}
