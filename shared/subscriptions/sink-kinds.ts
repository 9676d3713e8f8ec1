import { functionSink } from '../calls/sink.ts';
import { replicationSink } from '../replication/sink.ts';
import { watchersSink } from '../watchers/sink.ts';
import type { Sink } from './sinks.ts';

/** By `SinkTarget.kind`. */
export const SINKS: Readonly<Record<string, Sink>> = {
  function: functionSink,
  replicator: replicationSink,
  watchers: watchersSink,
};
