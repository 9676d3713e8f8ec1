import * as v from 'valibot';
import { BrokerError } from '../wire/errors.ts';

export const COUNT = v.pipe(v.number(), v.safeInteger(), v.minValue(0));

export function parseObject(body: string): Record<string, unknown> {
  let value: unknown;
  try {
    value = JSON.parse(body);
  } catch (error) {
    throw new BrokerError('InvalidRequest', `The frame is not JSON: ${(error as Error).message}`);
  }
  if (typeof value !== 'object' || value === null || Array.isArray(value))
    throw new BrokerError('InvalidRequest', 'The frame must be a JSON object.');
  return value as Record<string, unknown>;
}

/** Throws an error that names the field. It never repeats the value, which may be as large as a frame. */
export function readFrame<Schema extends v.GenericSchema>(
  schema: Schema,
  frame: unknown,
): v.InferOutput<Schema> {
  const result = v.safeParse(schema, frame, { abortEarly: true });
  if (result.success) return result.output;
  const [issue] = result.issues;
  const why = issue.input === undefined ? 'is missing' : `must be ${issue.expected ?? 'a whole number'}`;
  throw new BrokerError('InvalidRequest', `The frame's ${v.getDotPath(issue) ?? 'body'} ${why}.`);
}
