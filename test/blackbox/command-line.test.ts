import { describe, expect, test } from 'vitest';
import { runCli, spawnCli, type CliOptions } from '../support/cli.ts';
import { admin, eventually } from '../support/sockets.ts';
import { unique, useTarget } from '../support/target.ts';

const target = useTarget();
const on = (options: CliOptions = {}) => ({
  ...options,
  env: { GEMINGA_URL: target.url, GEMINGA_TOKEN: target.token },
});
const contents = (stdout: string) => [...stdout.matchAll(/content:(.*)/g)].map((match) => match[1]);

describe.concurrent('the command line', () => {
  test("follows the README's walkthrough", async () => {
    const local = unique('tasks-topic');
    const topic = `persistent://public/default/${local}`;
    const produce = (...tasks: string[]) =>
      runCli(['produce', topic, ...tasks.flatMap((task) => ['-m', task])], on());
    const consume = (...flags: string[]) =>
      spawnCli(['consume', topic, '-n', '0', '-t', 'Shared', ...flags], on());
    const connected = (subscription: string, count: number) =>
      eventually(async () => {
        const stats = await admin(target, 'GET', `persistent/public/default/${local}/stats`);
        expect(stats.subscriptions[subscription].consumers).toHaveLength(count);
      });

    expect(await produce('Task-1', 'Task-2', 'Task-3')).toMatchObject({
      code: 0,
      stdout: '3 messages successfully produced\n',
    });
    const worker = await consume('-s', 'tasks-subscription', '-p', 'Earliest');
    const latecomer = await consume('-s', 'tasks-subscription-2');
    await worker.waitFor('Task-3');
    expect(worker.stdout()).toMatch(
      /^----- got message -----\npublishTime:\[\d+\], eventTime:\[0\], key:\[null\], properties:\[\], content:Task-1\n/,
    );
    await connected('tasks-subscription-2', 1);

    const [colleague] = await Promise.all([
      produce('Task-4')
        .then(() => worker.waitFor('Task-4'))
        .then(() => consume('-s', 'tasks-subscription')),
      latecomer.waitFor('Task-4'),
    ]);
    expect(contents(worker.stdout())).toEqual(['Task-1', 'Task-2', 'Task-3', 'Task-4']);
    expect(await latecomer.stop('SIGINT')).toMatchObject({
      code: 0,
      stderr: '1 messages successfully consumed\n',
    });
    expect(contents(latecomer.stdout())).toEqual(['Task-4']);

    await connected('tasks-subscription', 2);
    await produce('Task-5', 'Task-6', 'Task-7', 'Task-8');
    const shares = () => [contents(worker.stdout()).slice(4), contents(colleague.stdout())];
    await eventually(() => expect(shares().flat()).toHaveLength(4));
    await Promise.all([worker.stop(), colleague.stop()]);
    expect(shares()).toContainEqual(['Task-5', 'Task-7']);
    expect(shares()).toContainEqual(['Task-6', 'Task-8']);
  });

  test('gives 50,000 lines back byte for byte and in order', async () => {
    const topic = unique();
    const lines = Array.from({ length: 50_000 }, (_, i) =>
      i % 97 === 0 ? '' : `${i},\t"é注" ${'x'.repeat(i % 61)}`,
    );
    const input = Buffer.concat([
      Buffer.from(`${lines.join('\n')}\n`),
      Buffer.from([0xff, 0x00, 0x1b, 0x0a]),
    ]);
    expect((await runCli(['produce', topic], on({ input }))).stdout).toBe(
      '50001 messages successfully produced\n',
    );
    const flags = ['-s', 's', '-p', 'Earliest', '-n', '50001', '--output', 'raw'];
    const { code, bytes } = await runCli(['consume', topic, ...flags], on());
    expect([code, bytes.length, bytes.equals(input)]).toEqual([0, input.length, true]);
  });

  test('reports health with a round trip', async () => {
    const { code, stdout } = await runCli(['health', '--topic', unique()], on());
    const report = JSON.parse(stdout);
    expect([code, report.status]).toEqual([0, 'ok']);
    expect(report.roundTripMs).toBeGreaterThanOrEqual(report.publishMs);
  });
});
