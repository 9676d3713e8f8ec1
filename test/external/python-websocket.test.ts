import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { admin, eventually } from '../support/sockets.ts';
import { unique, useTarget } from '../support/target.ts';

const target = useTarget();

test("Debian's python3-websocket publishes and consumes as it would on Pulsar", async () => {
  const topic = unique('python');
  const args = [join(import.meta.dirname, 'plain_websocket.py'), target.url.replace(/^http/, 'ws'), topic];
  const { stdout } = await promisify(execFile)('/usr/bin/python3', args, {
    env: { ...process.env, PYTHONUTF8: '1' },
  });
  expect(stdout.trimEnd().split('\n')).toEqual([
    'second consumer: 409',
    'ok 0',
    'ok 1',
    'Hello k 0 0',
    'Grüße k 1 0',
    'Grüße k 1 1',
    'Hello k 0 0',
  ]);
  await eventually(async () => {
    const { subscriptions } = await admin(target, 'GET', `persistent/public/default/${topic}/stats`);
    expect(subscriptions.python.msgBacklog).toBe(0);
  });
});
