import { ENV } from '../../../shared/settings.ts';
import type { Dice, WorldOptions } from '../../support/memory/index.ts';
import { produce, type ProducerPlan } from '../clients/producers.ts';
import { consume, createSubscription, declareSubscription, drawTarget } from '../clients/subscriptions.ts';
import { finish, read, seek, STEADY, type Subscription } from '../clients/subscriptions.ts';
import { createTopic, NAMESPACE, type Topic } from '../clients/topic.ts';
import type { LogFacts } from '../history.ts';
import type { Simulation } from '../simulation.ts';
import { crowd } from './subscriptions.ts';
import { drawConsumer, drawProducer, drawSubscription, LOG_AIMS } from './workload.ts';
import { sometime, times, type Workload } from './workload.ts';

const TICK_SECONDS = 10;
const BLOB_BYTES = 300;
const aims = [
  ...LOG_AIMS,
  'offloader',
  'offloader',
  'offloader',
  'bucket',
  'seg#',
  'upkeep#',
  'sub#',
  'state#',
];

/** Short periods, so that a run sees many rounds of the offloader. */
export function brisk(): WorldOptions {
  return { env: { [ENV.tickSeconds]: String(TICK_SECONDS), [ENV.blobThresholdBytes]: String(BLOB_BYTES) } };
}

/** Offloads at once. With `trims`, keeps nothing that is acknowledged. */
export async function createTieredTopic(
  sim: Simulation,
  partitions: number,
  facts: LogFacts,
): Promise<Topic> {
  const { world } = sim;
  await sim.admin(world, 'PUT', `namespaces/${NAMESPACE}/offloadThreshold`, 0);
  if (facts.trims) {
    await sim.admin(world, 'POST', `namespaces/${NAMESPACE}/retention`, {
      retentionTimeInMinutes: 0,
      retentionSizeInMB: 0,
    });
  }
  const topic = await createTopic(sim, world, 't', partitions);
  sim.history.logs.set(topic.log, facts);
  return topic;
}

function drawWriter(dice: Dice, spanMs: number): ProducerPlan {
  const plan = drawProducer(dice, spanMs, 8);
  const delayed = dice.chance(0.25);
  return {
    ...plan,
    style: dice.chance(0.25) ? 'deduplicated' : plan.style,
    paddingBytes: () => (dice.chance(0.25) ? BLOB_BYTES : 0),
    delayMs: () => (delayed && dice.chance(0.4) ? dice.spread(1000, 150_000) : undefined),
  };
}

/** Starts an offloader beside the scheduled one, or beside the task. */
function offloadSoon(sim: Simulation): void {
  // A failure is in the history, and the next run repeats the work.
  sim.spawn(sometime(sim, 80, () => sim.world.tick('offloader').catch(() => {})));
}

function doubleOffloaders(sim: Simulation, spanMs: number): Promise<void>[] {
  return times(2, () => sometime(sim, spanMs, () => times(2, () => offloadSoon(sim))));
}

export async function verify(sim: Simulation, topic: Topic): Promise<void> {
  if (sim.violations.length > 0) return;
  const { status, json, text } = await sim.insist(topic.world, 'GET', `/geminga/v1/${topic.path}/verify`);
  if (status !== 200 || json.problems.length > 0) sim.fail('verifies', text);
}

function tiered(name: string, trims: boolean): Workload {
  return {
    name,
    aims,
    options: brisk,
    async run(sim) {
      const { dice } = sim;
      const spanMs = dice.int(15_000, 70_000);
      const topic = await createTieredTopic(sim, dice.pick([0, 0, 0, 2]), { trims });
      const subscriptions: Subscription[] = [];
      const sought = async (): Promise<void> => {
        const subscription = await crowd(sim, topic, drawSubscription(dice), 100, { extension: true });
        subscriptions.push(subscription);
        await sim.eventually(() => subscription.record.moves[0]!.doneAtMs !== undefined);
        for (let left = dice.int(0, 2); left > 0; left--) {
          await sometime(sim, spanMs / 2, () => offloadSoon(sim));
          await seek(sim, subscription, drawTarget(sim, topic));
          if (trims) await probe(sim, topic);
        }
      };
      const latecomer = async (): Promise<void> => {
        offloadSoon(sim);
        const subscription = declareSubscription(sim, topic, {
          ...drawSubscription(dice),
          start: 'earliest',
        });
        subscriptions.push(subscription);
        await createSubscription(sim, subscription);
        if (trims) await probe(sim, topic);
        await sometime(sim, spanMs, () =>
          consume(sim, subscription, drawConsumer(dice, subscription.record.type)),
        );
      };
      const reader = (): unknown => read(sim, topic, { kind: 'earliest' }, drawConsumer(dice, 'Reader'));
      await Promise.all([
        sim.storm(spanMs + 30_000),
        ...times(2, () => produce(sim, topic, drawWriter(dice, spanMs))),
        ...doubleOffloaders(sim, spanMs),
        dice.chance(0.6) && sought(),
        dice.chance(0.7) && sometime(sim, spanMs, latecomer),
        dice.chance(0.4) && sometime(sim, spanMs, reader),
      ]);
      await finish(sim, [topic], subscriptions);
      await verify(sim, topic);
    },
  };
}

/** Shows what is still kept, all of which a subscription that has just moved to the start is owed. */
export async function probe(sim: Simulation, topic: Topic): Promise<void> {
  await sim.sleep(1);
  const stop = read(sim, topic, { kind: 'earliest' }, STEADY);
  await sim.sleep(500);
  stop();
}

export const offload = tiered('offload', false);
export const trim = tiered('trim', true);

export const deletion: Workload = {
  name: 'deletion',
  aims: [...aims, 'cat#', 'http', 'http'],
  options: brisk,
  async run(sim) {
    const { dice, world } = sim;
    const spanMs = dice.int(5000, 40_000);
    const facts: LogFacts = {};
    const topic = await createTieredTopic(sim, 0, facts);
    const before = itemsOf(sim);
    const storm = sim.storm(spanMs + 20_000);
    const writers = times(2, () =>
      produce(sim, topic, { ...drawWriter(dice, spanMs), style: dice.pick(['pipelined', 'batched']) }),
    );
    const old = await crowd(sim, topic, drawSubscription(dice), 100);
    old.record.abandoned = true;
    await sometime(sim, spanMs, () => offloadSoon(sim));

    facts.deletion = { askedAtMs: sim.now() };
    await remove(sim, topic);
    facts.deletion.doneAtMs = sim.now();
    for (const consumer of old.consumers) consumer.stop();
    await sim.sleep(1);
    const fresh = declareSubscription(sim, topic, { ...drawSubscription(dice), start: 'earliest' });
    consume(sim, fresh, drawConsumer(dice, fresh.record.type));
    await Promise.all([
      storm,
      ...writers,
      produce(sim, topic, { style: 'waiting', messages: 2, spanMs: 100, keys: 1 }),
    ]);
    const stopReaders = await finish(sim, [topic], [fresh]);
    await verify(sim, topic);

    stopReaders();
    for (const consumer of fresh.consumers) consumer.stop();
    await world.settle();
    await remove(sim, topic);
    await expectNothingLeft(sim, before);
  },
};

async function remove(sim: Simulation, topic: Topic): Promise<void> {
  const { status, text, tries } = await sim.insist(
    topic.world,
    'DELETE',
    `/admin/v2/${topic.path}?force=true`,
  );
  if (status !== 204 && (status !== 404 || tries === 1))
    sim.fail('admission', `deleting ${topic.name}: ${text}`);
  // An earlier try may still be running, and would delete the next topic of this name.
  if (tries > 1) await sim.sleep(topic.world.settings.timing.invocationMs);
}

/** Items that are due to expire do not count. */
function itemsOf({ world }: Simulation): string[] {
  return world.table
    .items()
    .filter((item) => item.work !== 'expire')
    .map(({ pk, sk }) => `${pk} ${sk}`);
}

async function expectNothingLeft(sim: Simulation, before: readonly string[]): Promise<void> {
  const left = (): string[] => [
    ...itemsOf(sim).filter((key) => !key.startsWith('cat#') || !before.includes(key)),
    ...sim.world.bucket.objects.keys(),
  ];
  // Nothing can promise to clear a write that lands after the last look for one.
  if (sim.longestAftermathMs > sim.world.settings.timing.outliveMs / 2) return;
  if (!(await sim.eventually(() => left().length === 0, 300_000)) && sim.violations.length === 0) {
    sim.fail('space comes back', `a deleted topic left ${left().join(', ')}`);
  }
}
