import { produce } from '../clients/producers.ts';
import {
  consume,
  createSubscription,
  declareSubscription,
  finish,
  STEADY,
} from '../clients/subscriptions.ts';
import { taskOf } from '../faults.ts';
import { brisk, createTieredTopic, expectNothingLeft, itemsOf, verify } from '../workloads/storage.ts';
import { on, scenario, send, strike, SWEPT } from './scenario.ts';

/**
 * A log's whole life: a hole and blobs, offload, reclaim, a cold read, trim, deletion and purge. Seeds 2n - 1
 * and 2n crash the nth call that all this takes, before and after its effect. Later seeds have no crash.
 */
export const everyStep = scenario(
  'every-step',
  async (sim) => {
    const { world, seed } = sim;
    const topic = await createTieredTopic(sim, 0, { trims: true });
    const before = itemsOf(sim);
    const subscription = declareSubscription(sim, topic, { type: 'Exclusive', start: 'earliest' });
    await createSubscription(sim, subscription);
    let steps = 0;
    world.intercept((call) => {
      const deleting = call.invocation.event?.requestContext?.http?.method === 'DELETE';
      if (!(deleting || taskOf(call).startsWith('timer log.')) || ++steps !== Math.ceil(seed / 2))
        return undefined;
      return sim.inject(call, { kind: 'crash', landsAfterMs: seed % 2 === 0 ? 0 : undefined });
    });

    strike(sim, on('table.put', 'slot#'), { kind: 'crash' });
    await send(sim, topic, 1, 'rest');
    await produce(sim, topic, {
      style: 'waiting',
      messages: 3,
      spanMs: 0,
      keys: 0,
      paddingBytes: () => sim.dice.pick([0, 1000]),
    });
    await sim.eventually(() => world.table.items('slot#').length === 0);
    const consumer = consume(sim, subscription, STEADY);
    const stopReaders = await finish(sim, [topic], [subscription]);
    if (!(await sim.eventually(() => world.bucket.objects.size === 0)))
      sim.fail('space comes back', 'nothing was trimmed');
    await send(sim, topic);
    await sim.drain();
    await verify(sim, topic);

    stopReaders();
    consumer.stop();
    await world.settle();
    await sim.insist(world, 'DELETE', `/admin/v2/${topic.path}?force=true`);
    await expectNothingLeft(sim, before);
    sim.note('simulator', `${steps} steps`);
  },
  { ...SWEPT, options: brisk, sameDice: true },
);
