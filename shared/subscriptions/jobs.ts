import type { Broker } from '../broker.ts';
import { runOpenedJob } from './attach.ts';
import type { ConnectionJob } from './connections.ts';
import { runNotifyJob, type NotifyJob } from './notify.ts';
import { checkHeartbeat, runExpelJob } from './presence.ts';
import type { RingJob } from './ring.ts';
import { runCheckLeaseJob, runRingJob, type CheckLeaseJob } from './signal.ts';
import { runPatternsJob, runSweepJob, type PatternsJob, type SweepJob } from './sweeper.ts';

export type SubscriptionJob = RingJob | CheckLeaseJob | NotifyJob | ConnectionJob | SweepJob | PatternsJob;

export function runSubscriptionJob(broker: Broker, job: SubscriptionJob): Promise<void> {
  switch (job.kind) {
    case 'cursor.ring':
      return runRingJob(broker, job);
    case 'cursor.check':
      return runCheckLeaseJob(broker, job);
    case 'cursor.notify':
      return runNotifyJob(broker, job);
    case 'connection.opened':
      return runOpenedJob(broker, job);
    case 'connection.expel':
      return runExpelJob(broker, job);
    case 'connection.check':
      return checkHeartbeat(broker, job.connectionId, job.seen, 'timer');
    case 'sweep.list':
      return runSweepJob(broker, job);
    case 'sweep.patterns':
      return runPatternsJob(broker, job);
    default:
      throw new Error(`Unknown job ${(job as { kind: string }).kind}`);
  }
}
