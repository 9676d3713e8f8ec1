import { setTimeout as delay } from 'node:timers/promises';

// Without an answer, a deployment waits for the resource's whole timeout.
const RETRY_DELAYS_MS = [200, 1_000, 3_000];
const TIMEOUT_MS = 5_000;

/** Answers a custom resource's request. The address is signed, so no error quotes it. */
export async function answerCloudFormation(responseUrl: string, answer: object): Promise<void> {
  // As bytes, since text would get a content type, which the signature does not allow.
  const body = new TextEncoder().encode(JSON.stringify(answer));
  for (let attempt = 0; ; attempt++) {
    const response = await fetch(responseUrl, {
      method: 'PUT',
      body,
      signal: AbortSignal.timeout(TIMEOUT_MS),
    }).catch(() => undefined);
    await response?.body?.cancel();
    if (response?.ok) return;
    if (attempt === RETRY_DELAYS_MS.length)
      throw new Error(`CloudFormation did not take the answer (${response?.status ?? 'no reply'})`);
    await delay(RETRY_DELAYS_MS[attempt]);
  }
}
