/** Schema files as people have them: pulsar-admin's wrapper, a bare Avro definition, or a .proto. */
import { fromUtf8 } from '../../shared/wire/bytes.ts';
import { quote } from '../../shared/wire/names.ts';
import {
  invalidSchema,
  isJsonObject,
  MAX_DEFINITION_BYTES,
  parseDefinition,
  withoutByteOrderMark,
} from '../../shared/wire/schema-text.ts';
import {
  isPrimitive,
  isSchemaType,
  SCHEMA_TYPES,
  type SchemaInfo,
  type SchemaType,
} from '../../shared/wire/schema.ts';
import { failingAs } from './codec.ts';
import { protobufCodec } from './protobuf.ts';

// The wrapper holds its definition as a string, which escaping can make several times as long.
const MAX_FILE_BYTES = 4 * MAX_DEFINITION_BYTES;

export interface FileOptions {
  /** For a file that does not say. */
  readonly type?: SchemaType;
  /** Which message of a .proto file. */
  readonly messageName?: string;
}

export function readSchemaFile(bytes: Uint8Array, { type, messageName }: FileOptions): SchemaInfo {
  const text = decode(bytes);
  if (/^\s*(syntax|edition|package|message|import)\b/m.test(text) && !/^\s*[{["]/.test(text)) {
    if (type !== undefined && !type.startsWith('PROTOBUF'))
      throw invalidSchema(`a .proto file cannot have type ${type}`);
    return failingAs('InvalidSchema', 'Invalid schema', () => protobufCodec(text, messageName).info);
  }
  if (messageName !== undefined) throw invalidSchema('only a .proto file has messages to choose from');
  const content = parseDefinition(text, MAX_FILE_BYTES);
  if (!isJsonObject(content) || !isWrapper(content)) {
    if (isJsonObject(content) && ('$schema' in content || content.type === 'object')) {
      throw invalidSchema("this is JSON Schema, but Pulsar's type JSON takes an Avro definition");
    }
    return { type: type ?? 'AVRO', schema: text, properties: {} };
  }
  const own = String(content.type).toUpperCase();
  if (!isSchemaType(own))
    throw invalidSchema(`type ${quote(String(content.type))} is not one of ${SCHEMA_TYPES.join(', ')}`);
  if (type !== undefined && type !== own) throw invalidSchema(`the file has type ${own}, not ${type}`);
  // `data` is where the registry's own replies have the definition.
  const definition = content.schema ?? content.data ?? '';
  const schema = typeof definition === 'string' ? definition : JSON.stringify(definition);
  if (!isPrimitive(own)) {
    try {
      parseDefinition(schema);
    } catch (error) {
      throw invalidSchema(
        `within the string "schema", ${(error as Error).message.replace(/^Invalid schema: |\.$/g, '')}`,
        error,
      );
    }
  }
  return { type: own, schema, properties: (content.properties ?? {}) as Record<string, string> };
}

/** Avro's own type names are in lower case, and Pulsar's in upper case. */
function isWrapper(content: Record<string, unknown>): boolean {
  return 'schema' in content || 'data' in content || isSchemaType(content.type);
}

function decode(bytes: Uint8Array): string {
  const [first, second] = bytes;
  if (first === 0xff && second === 0xfe) return new TextDecoder('utf-16le').decode(bytes);
  if (first === 0xfe && second === 0xff) return new TextDecoder('utf-16be').decode(bytes);
  const text = fromUtf8(bytes);
  if (text === undefined) throw invalidSchema('the file is not UTF-8. Save it as UTF-8');
  return withoutByteOrderMark(text);
}
