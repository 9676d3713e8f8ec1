import { runAdminJob } from './admin/jobs.ts';
import type { Broker } from './broker.ts';
import { settle, type Settlement } from './calls/settle.ts';
import { runLogJob } from './log/jobs.ts';
import { runMonitorJob } from './monitor/jobs.ts';
import type { Job } from './ports.ts';
import { runSubscriptionJob, type SubscriptionJob } from './subscriptions/jobs.ts';
import { runWatcherJob } from './watchers/jobs.ts';

/** A job's kind begins with the part of the broker that runs it. A throw leaves it to be tried again. */
export function runJob(broker: Broker, job: Job): Promise<void> {
  if (job.kind.startsWith('log.')) return runLogJob(broker, job);
  if (job.kind.startsWith('admin.')) return runAdminJob(broker, job);
  if (job.kind.startsWith('monitor.')) return runMonitorJob(broker, job);
  if (job.kind.startsWith('watcher.')) return runWatcherJob(broker, job);
  if (job.kind === 'call.settle') return settle(broker, job as Settlement);
  return runSubscriptionJob(broker, job as SubscriptionJob);
}
