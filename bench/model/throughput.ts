/** The SDK as fast as it goes, from publish to confirmed ack, with a producer and a consumer a partition. */
import type { Client } from '../../client/index.ts';
import type { Findings } from '../figures.ts';
import { modelClient } from './sdk.ts';
import { assertHealthy, modelWorld, type ModelOptions, noise, PAYLOAD_BYTES, sleep } from './world.ts';

const OUTSTANDING = 3_000;
// Longer than a key's allowance for bursts.
const WARM_UP_MS = 2_000;
const RUN_MS = 5_000;

interface Progress {
  running: boolean;
  acked: number;
}

async function load(client: Client, topic: string, progress: Progress): Promise<void> {
  const consumer = await client.subscribe({ topic, subscription: 'bench' });
  const producer = await client.producer({ topic });
  const draw = noise();
  const sendInTurn = async (): Promise<void> => {
    while (progress.running) await producer.send(draw(PAYLOAD_BYTES));
  };
  const count = (): number => progress.acked++;
  const consume = async (): Promise<void> => {
    for await (const message of consumer) void message.ack().then(count);
  };
  const produce = async (): Promise<void> => {
    await Promise.all(Array.from({ length: OUTSTANDING }, sendInTurn));
    await consumer.close();
  };
  await Promise.all([consume(), produce()]);
}

export async function sdkRate(partitions: number, options: ModelOptions = {}): Promise<number> {
  const world = modelWorld(options);
  await world.http('PUT', '/admin/v2/persistent/public/default/bench/partitions', { body: partitions });
  const client = await modelClient(world);
  const progress: Progress = { running: true, acked: 0 };
  const watch = async (): Promise<number> => {
    await sleep(world, WARM_UP_MS);
    const before = progress.acked;
    await sleep(world, RUN_MS);
    progress.running = false;
    return ((progress.acked - before) * 1000) / RUN_MS;
  };
  const loads = Array.from({ length: partitions }, (_, n) => load(client, `bench-partition-${n}`, progress));
  const [rate] = await world.timeline.drive(Promise.all([watch(), ...loads]));
  assertHealthy(world);
  return rate;
}

export async function throughput(): Promise<Findings> {
  const curve = [];
  for (const partitions of [1, 4, 16]) {
    const [rate, slowBucketRate] = [await sdkRate(partitions), await sdkRate(partitions, { bucketMs: 100 })];
    curve.push({ partitions, rate, slowBucketRate });
  }
  const [one, sixteen] = [curve[0]!, curve.at(-1)!];
  const unit = 'messages/s';
  return {
    figures: [
      { name: 'SDK, publish to ack, one partition', value: one.rate, unit, target: { atLeast: 2_000 } },
      { name: '16 partitions', value: sixteen.rate, unit },
      {
        name: '16 partitions over one',
        value: sixteen.rate / one.rate,
        unit: 'times',
        target: { atLeast: 12 },
      },
      { name: 'One partition, S3 at 100 ms', value: one.slowBucketRate, unit },
      { name: '16 partitions, S3 at 100 ms', value: sixteen.slowBucketRate, unit },
    ],
    details: { curve },
  };
}
