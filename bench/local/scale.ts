/** The same load on two brokers, of which one holds ten times as much. They take turns. */
import { type Figure, type Findings, median } from '../figures.ts';
import { PAYLOAD_BYTES } from '../model/world.ts';
import { Rig } from './processes.ts';

const DIMENSIONS = [
  { what: 'backlog', key: 'backlog', base: 100_000 },
  { what: 'topics', key: 'topics', base: 200 },
  { what: 'idle subscriptions', key: 'subscriptions', base: 100 },
] as const;

// Small batches, so that what a frame costs is not hidden behind its messages.
const LOAD = { topic: 'bench', messages: 6_000, payloadBytes: PAYLOAD_BYTES, window: 200 };
const FILLING_WINDOW = 5_000;
const WARM_UP_ROUNDS = 2;
const ROUNDS = 9;

interface Cost {
  readonly size: number;
  readonly microsecondsEach: number;
  readonly peakRssMegabytes: number;
}

async function compare({ key, base }: (typeof DIMENSIONS)[number]): Promise<Cost[]> {
  await using rig = new Rig();
  const client = await rig.client();
  const sides = [];
  for (const size of [base, 10 * base]) {
    const { backlog, ...more } = { backlog: 0, topics: 0, subscriptions: 0, [key]: size };
    // Another process fills the folder, so that the peak is the load's own.
    const [filler, broker, dataDir] = [await rig.broker(), await rig.broker(), await rig.folder()];
    const filling = { ...LOAD, messages: backlog, window: FILLING_WINDOW };
    await client('populate', (await filler('start', { dataDir })).url, filling, more);
    await filler('stop');
    sides.push({ size, broker, dataDir, url: '', rates: [] as number[] });
  }
  for (const side of sides) side.url = (await side.broker('start', { dataDir: side.dataDir })).url;
  for (let round = 0; round < WARM_UP_ROUNDS + ROUNDS; round++) {
    for (const { url, rates } of sides) rates.push(await client('geminga', url, LOAD));
  }
  return await Promise.all(
    sides.map(async ({ size, broker, rates }) => ({
      size,
      microsecondsEach: 1e6 / median(rates.slice(WARM_UP_ROUNDS)),
      peakRssMegabytes: await broker('peakRssMegabytes'),
    })),
  );
}

export async function scale(): Promise<Findings> {
  const figures: Figure[] = [];
  const details: Record<string, Cost[]> = {};
  for (const dimension of DIMENSIONS) {
    const [small, large] = (details[dimension.key] = await compare(dimension)) as [Cost, Cost];
    const growth = (of: string, field: keyof Cost): Figure => ({
      name: `Ten times the ${dimension.what}: ${of}`,
      value: large[field] / small[field],
      unit: 'times',
      target: { atMost: 1.2 },
    });
    figures.push(growth('time a message', 'microsecondsEach'), growth('peak memory', 'peakRssMegabytes'));
  }
  return { figures, details };
}
