import { produce } from '../clients/producers.ts';
import { consume, declareSubscription, finish, STEADY } from '../clients/subscriptions.ts';
import { createTopic } from '../clients/topic.ts';
import { drawPartitions, LOG_AIMS, times, type Workload } from './workload.ts';

export const deduplication: Workload = {
  name: 'deduplication',
  aims: [...LOG_AIMS, 'slot#', 'mark#', 'mark#', 'idem#', 'socket'],
  async run(sim) {
    const { dice } = sim;
    const spanMs = dice.spread(300, 10_000);
    const topic = await createTopic(sim, sim.world, 't', drawPartitions(dice));
    const live = dice.chance(0.5)
      ? [declareSubscription(sim, topic, { type: 'Exclusive', start: 'earliest' })]
      : [];
    for (const subscription of live) consume(sim, subscription, STEADY);
    const producers = times(dice.int(1, 3), () => {
      const style = dice.pick(['deduplicated', 'deduplicated', 'idempotent'] as const);
      return produce(sim, topic, {
        style,
        spanMs,
        keys: dice.int(0, 2),
        messages: style === 'idempotent' ? 5 : 14,
      });
    });
    await Promise.all([sim.storm(spanMs + dice.int(1000, 40_000)), ...producers]);
    await finish(sim, [topic], live);
  },
};
