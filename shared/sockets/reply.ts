import { remainingMs, type Broker } from '../broker.ts';
import { mapAll } from '../concurrency.ts';
import { reportFailure } from '../failures.ts';
import type { BrokerError } from '../wire/errors.ts';
import type { ClosingFrame, PartFrame } from '../wire/extension.ts';
import { MAX_FRAME_BYTES } from '../wire/limits.ts';

const FIRST_PAUSE_MS = 5;
const MAX_PAUSE_MS = 500;
/** A client that has not read its socket for this long is not waiting for the reply. */
const MAX_ATTEMPTS = 14;

/** Posts a reply, and tries again while the gateway throttles. False if it could not be sent. Never throws. */
export function reply(broker: Broker, connectionId: string, frame: object): Promise<boolean> {
  return post(broker, connectionId, JSON.stringify(frame));
}

/** The same on an extension socket, where a list of cursors or of refused messages can outgrow a frame. */
export async function replyInParts(
  broker: Broker,
  connectionId: string,
  frame: { readonly context?: string },
): Promise<boolean> {
  const text = JSON.stringify(frame);
  const { context } = frame;
  if (context === undefined || Buffer.byteLength(text) <= MAX_FRAME_BYTES)
    return post(broker, connectionId, text);
  const data = Buffer.from(text).toString('base64');
  const widest: PartFrame = { type: 'part', context, part: data.length, parts: data.length, data: '' };
  const room = MAX_FRAME_BYTES - Buffer.byteLength(JSON.stringify(widest));
  const size = room - (room % 4);
  const parts = Math.ceil(data.length / size);
  const sent = await mapAll(Array.from({ length: parts }).keys(), (part) =>
    reply(broker, connectionId, { ...widest, part, parts, data: data.slice(part * size, (part + 1) * size) }),
  );
  return sent.every(Boolean);
}

export async function post(broker: Broker, connectionId: string, text: string): Promise<boolean> {
  try {
    for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
      const result = await broker.gateway.post(connectionId, text);
      if (result === 'tooLarge') throw new Error(`The gateway refused a reply of ${text.length} characters`);
      if (result !== 'throttled') return result === 'sent';
      if (remainingMs(broker) < 2 * MAX_PAUSE_MS) break;
      const pauseMs = Math.min(MAX_PAUSE_MS, FIRST_PAUSE_MS * 2 ** attempt);
      await broker.clock.sleep(Math.ceil(pauseMs * (0.5 + broker.random.fraction() / 2)));
    }
    broker.log.warn('Dropped a reply that the gateway kept throttling', { connectionId });
  } catch (error) {
    reportFailure(broker, error, 'post a reply', { connectionId });
  }
  return false;
}

/** Pulsar's error frame. 3 is a frame that cannot be read, 7 a bad payload, 8 anything else. */
export function plainError(code: 3 | 7 | 8, errorMsg: string, context?: string): object {
  return { result: `send-error:${code}`, errorMsg, context, errorCode: 0, schemaVersion: 0 };
}

/** The gateway takes no close code or reason, so an extension socket is first told why. */
export async function closeWith(
  broker: Broker,
  connectionId: string,
  error: BrokerError,
  extension: boolean,
): Promise<void> {
  if (extension)
    await reply(broker, connectionId, { type: 'closing', ...error.toBody() } satisfies ClosingFrame);
  await broker.gateway.close(connectionId);
}
