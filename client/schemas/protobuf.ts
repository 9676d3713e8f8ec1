import protobuf from 'protobufjs';
import descriptor from 'protobufjs/ext/descriptor.js';
import protojson from 'protobufjs/ext/protojson.js';
import { fromBase64, toBase64 } from '../../shared/wire/base64.ts';
import { quote } from '../../shared/wire/names.ts';
import { parseDefinition, withoutByteOrderMark } from '../../shared/wire/schema-text.ts';
import type { SchemaInfo } from '../../shared/wire/schema.ts';
import type { Codec } from './codec.ts';

/** From the text of one .proto file. Without `messageName` it must have one top-level message. */
export function protobufCodec<T>(source: string, messageName?: string): Codec<T> {
  const parsed = protobuf.parse(withoutByteOrderMark(source).replace(/\r\n?/g, '\n'), { keepCase: true });
  const { root } = parsed;
  const scope = parsed.package === undefined ? root : (root.lookup(parsed.package) as protobuf.Namespace);
  const messages = scope.nestedArray.filter((nested) => nested instanceof protobuf.Type);
  for (const file of parsed.imports ?? []) {
    const known = protobuf.common.get(file);
    if (!known) throw new Error(`it imports ${quote(file)}. Put what it needs in the one file.`);
    root.addJSON(known.nested ?? {});
  }
  if (messageName === undefined && messages.length !== 1) {
    throw new Error(
      `name the message to use. The file has: ${messages.map(({ name }) => name).join(', ') || 'none'}`,
    );
  }
  root.resolveAll();
  const type = messageName === undefined ? messages[0]! : root.lookupType(messageName);
  const set = root.toDescriptor(/^\s*syntax\s*=\s*["']proto3["']/m.test(source) ? 'proto3' : 'proto2');
  const schema = JSON.stringify({
    fileDescriptorSet: toBase64(descriptor.FileDescriptorSet.encode(set).finish()),
    rootMessageTypeName: type.fullName.slice(1),
    rootFileDescriptorName: set.file.find((file) => (file.package ?? '') === (parsed.package ?? ''))?.name,
  });
  return codecOf({ type: 'PROTOBUF_NATIVE', schema, properties: {} }, type);
}

export function storedProtobufCodec(info: SchemaInfo): Codec<unknown> {
  const { fileDescriptorSet, rootMessageTypeName } = parseDefinition(info.schema) as Record<string, string>;
  const root = protobuf.Root.fromDescriptor(fromBase64(fileDescriptorSet!), { keepCase: true });
  return codecOf(info, root.lookupType(rootMessageTypeName!));
}

/** Values are in Protobuf's JSON mapping. Field numbers do the resolving, so the writer's schema is not needed. */
function codecOf<T>(info: SchemaInfo, type: protobuf.Type): Codec<T> {
  return {
    info,
    encode: (value) => type.encode(protojson.fromJson(type, value)).finish(),
    readerOf: () => (payload) => protojson.toJson(type, type.decode(payload)) as T,
  };
}
