import { deduplication } from './deduplication.ts';
import { replication } from './replication.ts';
import { deletion, offload, trim } from './storage.ts';
import { deadLetters, delays, readers, seeks, subscriptions } from './subscriptions.ts';
import type { Workload } from './workload.ts';

/** Seeds take turns over this list, so a workload that is here twice gets twice as many. */
export const ROTA: readonly Workload[] = [
  subscriptions,
  deadLetters,
  delays,
  seeks,
  readers,
  subscriptions,
  deduplication,
  offload,
  trim,
  deletion,
  replication,
  subscriptions,
];

export const WORKLOADS: readonly Workload[] = [...new Set(ROTA)];
