import type { Principal } from '../../shared/catalog/types.ts';
import type { Session } from '../../shared/sockets/session.ts';

/** What the authorizer leaves on every event of a connection. The gateway keeps only strings. */
export interface AuthorizerContext {
  readonly principal: string;
  readonly path: string;
  readonly query: string;
  readonly [name: string]: string;
}

export interface SocketRequestContext {
  readonly eventType: 'CONNECT' | 'MESSAGE' | 'DISCONNECT';
  readonly connectionId: string;
  readonly connectedAt: number;
  readonly identity?: { readonly sourceIp?: string };
  readonly authorizer?: AuthorizerContext;
  readonly disconnectStatusCode?: number;
}

export function toContext({
  principal,
  path,
  query,
}: Pick<Session, 'principal' | 'path' | 'query'>): AuthorizerContext {
  return { principal: JSON.stringify(principal), path, query: JSON.stringify([...query].flat()) };
}

export function toSession({
  authorizer,
  connectionId,
  connectedAt,
  identity,
}: SocketRequestContext): Session {
  if (authorizer === undefined)
    throw new Error('The event has no authorizer context, so its caller is unknown');
  const flat = JSON.parse(authorizer.query) as string[];
  return {
    connectionId,
    connectedAtMs: connectedAt,
    sourceIp: identity?.sourceIp ?? '',
    principal: JSON.parse(authorizer.principal) as Principal,
    path: authorizer.path,
    query: new Map(flat.flatMap((name, at) => (at % 2 === 0 ? [[name, flat[at + 1]!] as const] : []))),
  };
}
