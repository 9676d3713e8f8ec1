import { replicationSink } from '../replication/sink.ts';
import { watchersSink } from '../watchers/sink.ts';
import type { Sink } from './sinks.ts';

/** By `SinkTarget.kind`. */
export const SINKS: Readonly<Record<string, Sink>> = { replicator: replicationSink, watchers: watchersSink };
