import type { Context } from 'aws-lambda';
import type { Broker, Runtime } from '../../shared/broker.ts';
import type { Timing } from '../../shared/settings.ts';

/** For a function with a long timeout: a broker that ends when an ordinary invocation begun now would. */
export function briefBroker(runtime: Runtime, context: Context, { invocationMs }: Timing): Broker {
  const remainingMs = Math.min(invocationMs, context.getRemainingTimeInMillis());
  return runtime.open({ requestId: context.awsRequestId, remainingMs });
}
