import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { ROOT } from '../../scripts/build/root.ts';
import { deploy, type Deployment } from '../cdk/support/deployment.ts';
import { buildConstruct, type BuiltPackage } from '../cdk/support/package.ts';

// Far more often than on AWS, so that the schedules meet whatever state the suite is in.
const SCHEDULE_PERIOD_MS = 10_000;

let built: BuiltPackage;
let deployment: Deployment;

beforeAll(async () => {
  built = await buildConstruct();
  deployment = await deploy(built, built.synthesize());
});
afterAll(async () => {
  await deployment?.close();
  await built.remove();
});

test("the black-box suite passes on the synthesized bundles, with no call beyond the template's policies", async () => {
  const runs: Promise<unknown>[] = [];
  const schedule = setInterval(() => runs.push(deployment.runSchedules().catch(String)), SCHEDULE_PERIOD_MS);
  const env = { ...process.env, GEMINGA_URL: deployment.url, GEMINGA_TOKEN: deployment.token, NO_COLOR: '1' };
  const failure = await promisify(execFile)('npm', ['run', 'test:integration'], {
    cwd: ROOT,
    env,
    maxBuffer: 2 ** 26,
  }).then(
    () => undefined,
    (error) => `${error.stdout}\n${error.stderr}`,
  );
  clearInterval(schedule);

  expect(Object.fromEntries(deployment.denied)).toEqual({});
  if (failure !== undefined) expect.fail(failure);
  expect((await Promise.all(runs)).filter(Boolean)).toEqual([]);
  expect(deployment.failures).toEqual([]);
  // The suite did run here, and not on a broker of its own.
  expect([...deployment.used]).toContain('socket execute-api:ManageConnections');
  expect(deployment.logs.filter((line) => line.includes(deployment.token.split('.')[2]!))).toEqual([]);
}, 600_000);
