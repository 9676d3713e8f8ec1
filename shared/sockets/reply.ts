import { remainingMs, type Broker } from '../broker.ts';
import { reportFailure } from '../failures.ts';
import type { BrokerError } from '../wire/errors.ts';
import type { ClosingFrame } from '../wire/extension.ts';

const FIRST_PAUSE_MS = 5;
const MAX_PAUSE_MS = 500;
/** A client that has not read its socket for this long is not waiting for the reply. */
const MAX_ATTEMPTS = 14;

/** Posts a reply, and tries again while the gateway throttles. False if it could not be sent. Never throws. */
export function reply(broker: Broker, connectionId: string, frame: object): Promise<boolean> {
  return post(broker, connectionId, JSON.stringify(frame));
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
