import { SignJWT } from 'jose';
import { type LocalBrokerOptions, startLocalBroker } from '../../infra/local/broker.ts';
import { formatRecord } from '../../infra/local/console-log.ts';
import type { LogRecord } from '../../shared/aws/telemetry.ts';
import { makeFolder, removeFolder } from './folders.ts';

export type TestBroker = Awaited<ReturnType<typeof startBroker>>;

/**
 * `geminga dev` in this process, on a free port. Without `dataDir` it gets a folder that `close` removes.
 * Errors are printed as well as kept in `logs`; GEMINGA_DEBUG=1 prints every record.
 */
export async function startBroker(options: Partial<LocalBrokerOptions> = {}) {
  const dataDir = options.dataDir ?? (await makeFolder());
  const cleanUp = async () => (options.dataDir === undefined ? removeFolder(dataDir) : undefined);
  const logs: LogRecord[] = [];
  const logSink = (record: LogRecord) => {
    logs.push(record);
    if (options.logSink) options.logSink(record);
    else if (record.level === 'error' || process.env.GEMINGA_DEBUG) console.error(formatRecord(record));
  };
  const broker = await startLocalBroker({ port: 0, ...options, dataDir, logSink }).catch(async (error) => {
    await cleanUp();
    throw error;
  });
  return { ...broker, logs, close: () => broker.close().then(cleanUp) };
}

export function signToken(secretKey: Uint8Array, role: string, expiresAtMs?: number) {
  const claims = { sub: role, exp: expiresAtMs && Math.floor(expiresAtMs / 1000) };
  return new SignJWT(claims).setProtectedHeader({ alg: 'HS256' }).sign(secretKey);
}
