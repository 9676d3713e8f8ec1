import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';

export function makeFolder() {
  return mkdtemp(join(tmpdir(), 'geminga-'));
}

export function removeFolder(folder: string) {
  return rm(folder, { recursive: true, force: true, maxRetries: 3 });
}

/** A folder that goes when the test ends. A concurrent test passes its own context's hook. */
export async function testFolder(onFinished = onTestFinished) {
  const folder = await makeFolder();
  onFinished(() => removeFolder(folder));
  return folder;
}
