import { BrokerError } from './errors.ts';
import { quote } from './names.ts';

const ISO_TIME =
  /^(\d{4})-(\d\d)-(\d\d)T(\d\d):(\d\d)(?::(\d\d)(?:\.(\d{1,9}))?)?(?:Z|([+-])(\d\d)(?::([0-5]\d))?)$/i;
const MAX_OFFSET_MINUTES = 18 * 60;

/** Pulsar's form: UTC, with the fraction's trailing zeros dropped. */
export function formatTime(timeMs: number): string {
  return new Date(timeMs).toISOString().replace(/\.?0{0,3}Z$/, 'Z');
}

/** ISO 8601 with an offset. Throws `InvalidRequest`, also for 30 February, which `Date.parse` would move. */
export function parseTime(text: string): number {
  const match = ISO_TIME.exec(text);
  if (match !== null) {
    const [, year, month, day, hour, minute, second = '00', fraction = '', sign, hours = 0, minutes = 0] =
      match;
    const local = `${year}-${month}-${day}T${hour}:${minute}:${second}.${fraction.padEnd(3, '0').slice(0, 3)}Z`;
    const localMs = Date.parse(local);
    const offsetMinutes = Number(hours) * 60 + Number(minutes);
    const real = !Number.isNaN(localMs) && new Date(localMs).toISOString() === local;
    if (real && offsetMinutes <= MAX_OFFSET_MINUTES) {
      return localMs - (sign === '-' ? -1 : 1) * offsetMinutes * 60_000;
    }
  }
  throw new BrokerError(
    'InvalidRequest',
    `Invalid time ${quote(text)}: expected ISO 8601 with an offset, such as 2024-01-31T09:30:00Z.`,
  );
}
