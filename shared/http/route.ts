import * as v from 'valibot';
import type { Broker } from '../broker.ts';
import type { Action, Principal } from '../catalog/types.ts';
import { BrokerError } from '../wire/errors.ts';
import { quote, type TopicName } from '../wire/names.ts';

export type Method = 'GET' | 'PUT' | 'POST' | 'DELETE';

/**
 * Who may call a route. The router checks it before the handler runs. One of the listed actions is enough,
 * and a super-user or an admin of the tenant needs none.
 */
export type Access =
  | 'public'
  | 'authenticated'
  | 'superUser'
  | 'tenantAdmin'
  | { readonly namespace: readonly Action[] }
  | { readonly topic: readonly Action[] };

export const ANY_ACTION: readonly Action[] = ['produce', 'read', 'admin'];

export const TOPIC = '{domain}/{tenant}/{namespace}/{topic}';
export const ADMIN_TOPIC = `/admin/v2/${TOPIC}`;
export const ADMIN_NAMESPACE = '/admin/v2/namespaces/{tenant}/{namespace}';

export interface Route {
  readonly method: Method;
  /**
   * `{name}` matches one segment, `{name:int}` an integer and `{name+}` one segment or more. `{domain}` is
   * `persistent` or `non-persistent`; a topic's path without it names a persistent topic.
   */
  readonly path: string;
  readonly access: Access;
  /** Set where Pulsar's status for a denial is not the one that it gives for this kind of access. */
  readonly deniedStatus?: 401 | 403;
  handle(broker: Broker, call: Call): Promise<Reply>;
}

/** A request that has been matched, authenticated and authorized. */
export interface Call {
  readonly principal: Principal;
  /** The topic in the path, with its partition suffix if it has one. */
  readonly topicName: TopicName;
  /** The namespace in the path, as `tenant/namespace`. */
  readonly namespace: string;
  /** A part of the path, fully decoded. */
  param(name: string): string;
  /** The first value of each parameter, without the token. */
  readonly query: ReadonlyMap<string, string>;
  /** By lower-case name. */
  readonly headers: ReadonlyMap<string, string>;
  readonly body: Uint8Array;
  readonly sourceIp: string;
}

export interface Reply {
  readonly status: number;
  readonly headers: Readonly<Record<string, string>>;
  readonly body: string | Uint8Array;
}

export const NO_CONTENT: Reply = { status: 204, headers: {}, body: '' };

/** Undefined gives 204, which is how Pulsar reads out a policy that is not set. */
export function json(value: unknown, status: number = 200): Reply {
  if (value === undefined) return NO_CONTENT;
  return { status, headers: { 'content-type': 'application/json' }, body: JSON.stringify(value) };
}

export function text(body: string, contentType: string = 'text/plain; charset=utf-8'): Reply {
  return { status: 200, headers: { 'content-type': contentType }, body };
}

export function bytes(body: Uint8Array, headers: Readonly<Record<string, string>> = {}): Reply {
  return { status: 200, headers: { 'content-type': 'application/octet-stream', ...headers }, body };
}

/** The body as text, without a byte-order mark. */
export function textBody(call: Call): string {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(call.body);
  } catch (cause) {
    throw new BrokerError('InvalidRequest', 'The request body is not UTF-8 text', { cause });
  }
}

/** An empty body is `undefined` to the schema. */
export function jsonBody<S extends v.GenericSchema>(call: Call, schema: S): v.InferOutput<S> {
  const body = textBody(call);
  let value: unknown;
  try {
    value = body.trim() === '' ? undefined : JSON.parse(body);
  } catch (cause) {
    throw new BrokerError('InvalidRequest', 'The request body is not valid JSON', { cause });
  }
  return parseInput(schema, value);
}

/** The error names the field, and never repeats its value, which may be a secret. */
export function parseInput<S extends v.GenericSchema>(schema: S, value: unknown): v.InferOutput<S> {
  const result = v.safeParse(schema, value, { abortEarly: true, message: describeIssue });
  if (result.success) return result.output;
  const field = v.getDotPath(result.issues[0]);
  const subject = field === null ? 'The request body' : `The field ${quote(field)}`;
  throw new BrokerError('InvalidRequest', `${subject} ${result.issues[0].message}`);
}

function describeIssue({ type, expected, input }: v.BaseIssue<unknown>): string {
  if (expected === 'never') return 'is not one that Geminga supports here';
  if (input === undefined) return 'is required';
  if (type === 'safe_integer' || type === 'integer') return 'must be a whole number';
  if (type.endsWith('_length')) return `must have a length ${expected}`;
  return expected === null ? 'is not valid' : `must be ${expected}`;
}

/** A query parameter that is `true` or `false`, in any letter case. */
export function flag(call: Call, name: string, fallback: boolean = false): boolean {
  const value = call.query.get(name)?.toLowerCase();
  if (value === undefined) return fallback;
  if (value === 'true' || value === 'false') return value === 'true';
  throw new BrokerError('InvalidRequest', `The parameter ${name} must be true or false, not ${quote(value)}`);
}

export function integer(name: string, value: string): number {
  if (/^-?\d+$/.test(value) && Number.isSafeInteger(Number(value))) return Number(value);
  throw new BrokerError('InvalidRequest', `${name} must be a whole number, not ${quote(value)}`);
}

export function integerQuery(call: Call, name: string): number | undefined {
  const value = call.query.get(name);
  return value === undefined ? undefined : integer(`The parameter ${name}`, value);
}
