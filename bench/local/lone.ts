/** What the broker adds to the two writes that an append cannot do without. */
import { type Findings, median } from '../figures.ts';
import { PAYLOAD_BYTES } from '../model/world.ts';
import { Rig } from './processes.ts';

const WARM_UP_CALLS = 1_500;
const ROUNDS = 10;
const CALLS = 100;

async function compare(tableOverHttp: boolean): Promise<{ publishMs: number; bareMs: number }> {
  await using rig = new Rig();
  const [broker, client] = [await rig.broker(), await rig.client()];
  const { url } = await broker('start', { dataDir: await rig.folder(), tableOverHttp });
  const [publishesMs, baresMs]: [number[], number[]] = [[], []];
  await client('lonePublishes', url, WARM_UP_CALLS, PAYLOAD_BYTES);
  await broker('bareWrites', WARM_UP_CALLS, PAYLOAD_BYTES);
  for (let round = 0; round < ROUNDS; round++) {
    publishesMs.push(...(await client('lonePublishes', url, CALLS, PAYLOAD_BYTES)));
    baresMs.push(...(await broker('bareWrites', CALLS, PAYLOAD_BYTES)));
  }
  return { publishMs: median(publishesMs), bareMs: median(baresMs) };
}

export async function lonePublish(): Promise<Findings> {
  const cases = [
    ['table over HTTP', await compare(true)],
    ['table in the same process', await compare(false)],
  ] as const;
  return {
    figures: cases.flatMap(([where, { publishMs, bareMs }]) => [
      { name: `A lone plain publish, ${where}`, value: publishMs, unit: 'ms' },
      { name: `Two bare AWS SDK writes, ${where}`, value: bareMs, unit: 'ms' },
      {
        name: `Publish over writes, ${where}`,
        value: publishMs / bareMs,
        unit: 'times',
        target: { atMost: 1.5 },
      },
    ]),
  };
}
