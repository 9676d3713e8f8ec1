import { readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Client } from '../../client/index.ts';
import { cliFor } from '../admin-cli/in-process.ts';
import { fill } from '../client/helpers.ts';
import { startBroker } from '../support/broker.ts';
import { runCli } from '../support/cli.ts';

test('a damaged segment fails a read that has an end, and a consumer that gives up', async () => {
  const broker = await startBroker({ logSink: () => {} });
  onTestFinished(() => broker.close());
  const client = new Client({ url: broker.url });
  const { json } = cliFor(() => broker.url);
  const env = { GEMINGA_URL: broker.url };
  const segments = join(broker.dataDir, 'bucket/objects/segments');
  for (const text of ['a', 'b', 'c']) {
    await fill(client, 'cold', [text]);
    await json('topics offload cold');
    await json('topics offload-status cold -w');
  }
  await client.close();
  const files = (await readdir(segments, { recursive: true, withFileTypes: true })).filter((file) =>
    file.isFile(),
  );
  await rm(files.map((file) => join(file.parentPath, file.name)).sort()[1]!);

  const results = await Promise.all([
    runCli(['read', 'cold', '--until', 'now', '--output', 'raw'], { env }),
    runCli(
      ['consume', 'cold', '-s', 's', '-p', 'earliest', '-n', '0', '--idle-timeout', '3s', '--output', 'raw'],
      { env },
    ),
  ]);
  for (const result of results) {
    expect(result).toMatchObject({ code: 1, stdout: 'a\n', stderr: expect.stringContaining('segments/') });
  }
});
