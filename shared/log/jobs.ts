import type { Broker } from '../broker.ts';
import type { Job } from '../ports.ts';
import { type ScanJob, scanLists } from './offloader.ts';
import type { UpkeepJob } from './schedule.ts';
import { runUpkeep } from './upkeep.ts';

export async function runLogJob(broker: Broker, job: Job): Promise<void> {
  if (job.kind === 'log.upkeep') return runUpkeep(broker, (job as UpkeepJob).partition);
  if (job.kind === 'log.scan') return scanLists(broker, job as ScanJob);
  throw new Error(`Unknown job ${job.kind}`);
}
