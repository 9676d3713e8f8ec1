import type { Broker } from '../broker.ts';
import type { Job } from '../ports.ts';
import { measure, type SubscriptionRef } from './measure.ts';

export interface MeasureJob extends Job {
  readonly kind: 'monitor.measure';
  readonly subscriptions: readonly SubscriptionRef[];
}

export async function runMonitorJob(broker: Broker, job: Job): Promise<void> {
  if (job.kind !== 'monitor.measure') throw new Error(`Unknown job ${job.kind}`);
  await measure(broker, (job as MeasureJob).subscriptions);
}
