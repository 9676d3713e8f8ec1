/** The SDK on the local broker, beside NATS JetStream, with the same load. They take turns. */
import { spawn } from 'node:child_process';
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { type Findings, median, MissingProgram } from '../figures.ts';
import { PAYLOAD_BYTES } from '../model/world.ts';
import { Rig } from './processes.ts';

const INSTALLED = fileURLToPath(new URL('../../.tools/nats', import.meta.url));
const MESSAGES = 100_000;
const ROUNDS = 5;
// NATS is fastest with one of these, and is compared at its best. So is Geminga.
const WINDOWS = [1_000, 5_000];

function findServer(): string {
  const folders = [INSTALLED, ...(process.env.PATH ?? '').split(delimiter)];
  const program = folders.map((folder) => join(folder, 'nats-server')).find((path) => existsSync(path));
  if (program === undefined) throw new MissingProgram('nats-server is missing: run bench/install-nats.sh');
  return program;
}

async function startNats(rig: Rig): Promise<string> {
  const args = ['--addr', '127.0.0.1', '--port', '-1', '--jetstream', '--store_dir', await rig.folder()];
  const server = rig.own(spawn(findServer(), args, { stdio: ['ignore', 'ignore', 'pipe'] }));
  return new Promise((resolve, reject) => {
    let log = '';
    server.once('error', reject).once('exit', () => reject(new Error(`nats-server ended: ${log}`)));
    server.stderr.on('data', (text: Buffer) => {
      const address = /client connections on (\S+)[^]*Server is ready/.exec((log += text.toString()))?.[1];
      if (address !== undefined) resolve(address);
    });
  });
}

export async function besideNats(): Promise<Findings> {
  await using rig = new Rig();
  const natsAddress = await startNats(rig);
  const [broker, gemingaClient, natsClient] = [await rig.broker(), await rig.client(), await rig.client()];
  const { url } = await broker('start', { dataDir: await rig.folder() });
  const runs = WINDOWS.map((window) => ({ window, geminga: [] as number[], nats: [] as number[] }));
  // Round 0 warms both up.
  for (let round = 0; round <= ROUNDS; round++) {
    for (const { window, geminga, nats } of runs) {
      const load = {
        topic: `bench-${round}-${window}`,
        messages: MESSAGES,
        payloadBytes: PAYLOAD_BYTES,
        window,
      };
      const [ours, theirs] = [
        await gemingaClient('geminga', url, load),
        await natsClient('nats', natsAddress, load),
      ];
      if (round === 0) continue;
      geminga.push(ours);
      nats.push(theirs);
    }
  }
  const best = (side: 'geminga' | 'nats'): number => Math.max(...runs.map((run) => median(run[side])));
  const [geminga, nats] = [best('geminga'), best('nats')];
  return {
    figures: [
      { name: 'SDK, end to end', value: geminga, unit: 'messages/s' },
      { name: 'NATS JetStream, end to end', value: nats, unit: 'messages/s' },
      { name: 'Geminga over NATS', value: geminga / nats, unit: 'times', target: { atLeast: 0.5 } },
    ],
    details: { runs },
  };
}
