/** Plain WebSocket and HTTP, with none of the broker's code. */
import { setTimeout as delay } from 'node:timers/promises';
import { WebSocket } from 'ws';

export interface Address {
  readonly url: string;
  readonly token?: string;
}

export type Query = Record<string, string | number | boolean | undefined>;

/** How long anything is waited for. Shorten it to see failures sooner. */
export const WAIT_MS = Number(process.env.GEMINGA_TEST_WAIT_MS ?? 45_000);

/** Retries until `check` neither throws nor returns false, and returns what it returned. */
export async function eventually<T>(check: () => T | Promise<T>, timeoutMs = WAIT_MS): Promise<T> {
  const endMs = Date.now() + timeoutMs;
  for (let pauseMs = 10; ; pauseMs = Math.min(250, pauseMs * 1.5)) {
    try {
      const result = await check();
      if (result !== false) return result;
      throw new Error(`Still false after ${timeoutMs} ms: ${check.toString()}`);
    } catch (error) {
      if (Date.now() > endMs) throw error;
    }
    await delay(pauseMs);
  }
}

export class Refused extends Error {
  readonly status: number;
  readonly body: string;

  constructor(status: number, body: string) {
    super(`The handshake was refused with ${status}: ${body}`);
    this.status = status;
    this.body = body;
  }
}

export function base64(text: string | Uint8Array) {
  return Buffer.from(text).toString('base64');
}

export function textOf(message: { payload: string }) {
  return Buffer.from(message.payload, 'base64').toString();
}

export function range(count: number, start = 0) {
  return Array.from({ length: count }, (_, n) => start + n);
}

export class Socket {
  readonly ws: WebSocket;
  /** Every frame so far, parsed. `next` does not remove them. */
  readonly frames: any[] = [];
  readonly closed: Promise<{ code: number; reason: string }>;
  /** Called for each message, as it arrives. */
  onMessage: ((message: any) => void) | undefined;
  readonly #unread: any[] = [];
  readonly #replies = new Map<string, (reply: any) => void>();
  #contexts = 0;
  #wake = () => {};

  constructor(ws: WebSocket) {
    this.ws = ws;
    ws.on('message', (data: Buffer) => {
      const frame = JSON.parse(data.toString());
      this.frames.push(frame);
      const answer = this.#replies.get(frame.context);
      if (answer) answer(frame);
      else this.#unread.push(frame);
      if ('publishTime' in frame) this.onMessage?.(frame);
      this.#wake();
    });
    this.closed = new Promise((resolve) =>
      ws.on('close', (code, reason) => {
        resolve({ code, reason: reason.toString() });
        for (const answer of this.#replies.values()) answer({ result: `closed with ${code}` });
        this.#wake();
      }),
    );
  }

  get messages() {
    return this.frames.filter((frame) => 'publishTime' in frame);
  }

  get texts() {
    return this.messages.map(textOf);
  }

  send(frame: object | string) {
    this.ws.send(typeof frame === 'string' ? frame : JSON.stringify(frame));
  }

  /** The oldest unread frame that matches. */
  async next(matches: (frame: any) => boolean = () => true, timeoutMs = WAIT_MS) {
    const endMs = Date.now() + timeoutMs;
    for (;;) {
      const at = this.#unread.findIndex(matches);
      if (at >= 0) return this.#unread.splice(at, 1)[0];
      const open = this.ws.readyState !== WebSocket.CLOSED;
      if (!open || Date.now() >= endMs) {
        const why = open ? `No frame in ${timeoutMs} ms` : `Closed with ${(await this.closed).code}`;
        throw new Error(`${why}, after ${this.frames.length}: ${JSON.stringify(this.frames.slice(-3))}`);
      }
      await new Promise<void>((resolve) => {
        const timer = setTimeout(resolve, 200);
        this.#wake = () => {
          clearTimeout(timer);
          resolve();
        };
      });
    }
  }

  /** The next messages. With `ack`, each is acknowledged as it is taken. */
  async take(count: number, { ack = false } = {}) {
    const messages: any[] = [];
    while (messages.length < count) {
      messages.push(await this.next((frame) => 'publishTime' in frame));
      if (ack) this.ack(messages.at(-1));
    }
    return messages;
  }

  async takeTexts(count: number, options?: { ack?: boolean }) {
    return (await this.take(count, options)).map(textOf);
  }

  /** The frames that are unread after a pause. It can miss a fault on a slow machine, but never invents one. */
  async unreadAfter(pauseMs = 400) {
    await delay(pauseMs);
    return [...this.#unread];
  }

  /** Sends a frame, and returns the next one that is not a message. */
  request(frame: object | string) {
    this.send(frame);
    return this.next((reply) => !('publishTime' in reply));
  }

  ack({ messageId }: { messageId: string }) {
    this.send({ messageId });
  }

  nack({ messageId }: { messageId: string }) {
    this.send({ type: 'negativeAcknowledge', messageId });
  }

  /** Returns the reply, whatever it says. Calls may overlap. */
  tryPublish(text: string | Uint8Array, fields: object = {}) {
    if (this.ws.readyState !== WebSocket.OPEN) return Promise.resolve({ result: 'closed' } as any);
    const context = `#${this.#contexts++}`;
    this.send({ payload: base64(text), ...fields, context });
    return new Promise<any>((resolve) => this.#replies.set(context, resolve)).finally(() =>
      this.#replies.delete(context),
    );
  }

  async publish(text: string | Uint8Array, fields?: object) {
    const reply = await this.tryPublish(text, fields);
    if (reply.result !== 'ok') throw new Error(`The publish failed: ${JSON.stringify(reply)}`);
    return reply;
  }

  /** One at a time, which keeps their order. */
  async publishAll(texts: readonly string[], fields?: object) {
    const receipts: any[] = [];
    for (const text of texts) receipts.push(await this.publish(text, fields));
    return receipts;
  }

  close() {
    this.ws.close(1000);
    return this.closed;
  }

  /** Drops the connection as a killed process would. */
  crash() {
    this.ws.terminate();
    return this.closed;
  }
}

function bearer({ token }: Address): Record<string, string> {
  return token ? { authorization: `Bearer ${token}` } : {};
}

/** Rejects with `Refused`. */
export function connect(
  address: Address,
  path: string,
  query: Query = {},
  headers: Record<string, string> = {},
) {
  const pairs = Object.entries(query).filter(([, value]) => value !== undefined);
  const search = pairs.map(([name, value]) => `${name}=${encodeURIComponent(String(value))}`).join('&');
  const url = `${address.url.replace(/^http/, 'ws')}${path}${search && `?${search}`}`;
  const ws = new WebSocket(url, { headers: { ...bearer(address), ...headers } });
  const socket = new Socket(ws);
  return new Promise<Socket>((resolve, reject) => {
    ws.on('open', () => resolve(socket)).on('error', reject);
    ws.on('unexpected-response', (_request, response) => {
      void response.toArray().then((parts) => {
        reject(new Refused(response.statusCode ?? 0, Buffer.concat(parts).toString()));
        ws.terminate();
      }, reject);
    });
  });
}

/** The refusal of a handshake that should be refused. */
export async function refusal(connecting: Promise<Socket>) {
  const outcome = await connecting.catch((error) =>
    error instanceof Refused ? error : Promise.reject(error),
  );
  if (outcome instanceof Refused) return outcome;
  await outcome.close();
  throw new Error('The handshake was accepted');
}

/** `topic` is a local name in public/default, or a full name. */
export function pathOf(topic: string) {
  const [, domain = 'persistent', namespace = 'public/default', local = topic] =
    /^((?:non-)?persistent):\/\/([^/]+\/[^/]+)\/(.*)$/s.exec(topic) ?? [];
  return `${domain}/${namespace}/${encodeURIComponent(local)}`;
}

export function openProducer(address: Address, topic: string, query?: Query) {
  return connect(address, `/ws/v2/producer/${pathOf(topic)}`, query);
}

export function openConsumer(address: Address, topic: string, subscription: string, query?: Query) {
  return connect(address, `/ws/v2/consumer/${pathOf(topic)}/${encodeURIComponent(subscription)}`, query);
}

export function openReader(address: Address, topic: string, query?: Query) {
  return connect(address, `/ws/v2/reader/${pathOf(topic)}`, query);
}

export async function http(address: Address, method: string, path: string, body?: unknown) {
  const response = await fetch(address.url + path, {
    method,
    headers: { ...bearer(address), ...(body !== undefined && { 'content-type': 'application/json' }) },
    body: body === undefined ? undefined : JSON.stringify(body),
  });
  const text = await response.text();
  const json = text && response.headers.get('content-type')?.includes('json') ? JSON.parse(text) : undefined;
  return { status: response.status, headers: response.headers, text, json };
}

/** A call under /admin/v2 that must succeed. Returns its JSON. */
export async function admin(address: Address, method: string, path: string, body?: unknown) {
  const { status, text, json } = await http(address, method, `/admin/v2/${path}`, body);
  if (status >= 300) throw new Error(`${method} ${path} gave ${status}: ${text}`);
  return json;
}
