/** A publish beside the two writes that an append cannot do without. */
import { type Figure, type Findings, median } from '../figures.ts';
import { PAYLOAD_BYTES } from '../model/world.ts';
import { Rig } from './processes.ts';

const WARM_UP_CALLS = 1_500;
const ROUNDS = 100;
const PORT_ROUNDS = 20;
const CALLS = 100;
// V8 is still compiling the broker during these, and is done with the bare side. They are also shown apart.
const EARLY_CALLS = 1_000;

type Side = (count: number) => Promise<number[]>;

/** The times of each side's calls. */
async function inTurns(sides: readonly [Side, Side], rounds: number): Promise<[number[], number[]]> {
  const timesMs: [number[], number[]] = [[], []];
  for (const side of sides) await side(WARM_UP_CALLS);
  for (let round = 0; round < rounds; round++) {
    for (const [at, side] of sides.entries()) timesMs[at]!.push(...(await side(CALLS)));
  }
  return timesMs;
}

function ratio([ours, theirs]: readonly [number[], number[]], calls?: number): number {
  return median(ours.slice(0, calls)) / median(theirs.slice(0, calls));
}

async function compare(where: string, tableOverHttp: boolean): Promise<Figure[]> {
  await using rig = new Rig();
  const [broker, client] = [await rig.broker(), await rig.client()];
  const { url } = await broker('start', { dataDir: await rig.folder(), tableOverHttp });
  const publish: Side = (count) => client('lonePublishes', url, count, PAYLOAD_BYTES);
  const bare = await inTurns([publish, (count) => broker('bareWrites', count, PAYLOAD_BYTES)], ROUNDS);
  const port = await inTurns([publish, (count) => broker('portWrites', count, PAYLOAD_BYTES)], PORT_ROUNDS);
  return [
    { name: `A lone plain publish, ${where}`, value: median(bare[0]), unit: 'ms' },
    { name: `Two bare AWS SDK writes, ${where}`, value: median(bare[1]), unit: 'ms' },
    { name: `Publish over writes, ${where}`, value: ratio(bare), unit: 'times', target: { atMost: 1.5 } },
    { name: `The same in the first 1,000, ${where}`, value: ratio(bare, EARLY_CALLS), unit: 'times' },
    { name: `Publish over writes with no SDK middleware, ${where}`, value: ratio(port), unit: 'times' },
  ];
}

export async function lonePublish(): Promise<Findings> {
  return {
    figures: [
      ...(await compare('table over HTTP', true)),
      ...(await compare('table in the same process', false)),
    ],
  };
}
