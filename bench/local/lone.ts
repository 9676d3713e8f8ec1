/** What the broker adds to the two writes that an append cannot do without. */
import { type Figure, type Findings, median } from '../figures.ts';
import { PAYLOAD_BYTES } from '../model/world.ts';
import { Rig } from './processes.ts';

const WARM_UP_CALLS = 1_500;
const ROUNDS = 100;
const CALLS = 100;
// V8 is still compiling the broker during these, and is done with the bare side. They are also shown apart.
const EARLY_CALLS = 1_000;

interface Times {
  readonly publishesMs: readonly number[];
  readonly baresMs: readonly number[];
}

async function compare(tableOverHttp: boolean): Promise<Times> {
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
  return { publishesMs, baresMs };
}

function figuresOf(where: string, { publishesMs, baresMs }: Times): Figure[] {
  const ratio = (calls?: number): number =>
    median(publishesMs.slice(0, calls)) / median(baresMs.slice(0, calls));
  return [
    { name: `A lone plain publish, ${where}`, value: median(publishesMs), unit: 'ms' },
    { name: `Two bare AWS SDK writes, ${where}`, value: median(baresMs), unit: 'ms' },
    { name: `Publish over writes, ${where}`, value: ratio(), unit: 'times', target: { atMost: 1.5 } },
    { name: `The same in the first 1,000, ${where}`, value: ratio(EARLY_CALLS), unit: 'times' },
  ];
}

export async function lonePublish(): Promise<Findings> {
  return {
    figures: [
      ...figuresOf('table over HTTP', await compare(true)),
      ...figuresOf('table in the same process', await compare(false)),
    ],
  };
}
