import { sweepCatalog } from '../shared/admin/jobs.ts';
import { awsRuntime } from '../shared/aws/runtime.ts';
import type { Runtime } from '../shared/broker.ts';
import { all } from '../shared/concurrency.ts';
import { runSweeper } from '../shared/subscriptions/sweeper.ts';
import { lambda, type Handler } from './support/lambda.ts';

export function createHandler(runtime: Runtime): Handler<unknown, void> {
  return lambda(runtime, async (broker) => {
    await all([runSweeper(broker), sweepCatalog(broker)]);
  });
}

export const handler = createHandler(awsRuntime());
