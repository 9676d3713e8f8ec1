import { hasCode, type ErrorCode } from '../wire/errors.ts';

/** The result, or undefined if it fails with one of these codes. */
export async function unless<T>(result: Promise<T>, ...codes: ErrorCode[]): Promise<T | undefined> {
  try {
    return await result;
  } catch (error) {
    if (hasCode(error, ...codes)) return undefined;
    throw error;
  }
}
