import middy from '@middy/core';
import type { Context } from 'aws-lambda';
import type { Broker, Runtime } from '../../shared/broker.ts';

export type Handler<Event, Result> = (event: Event, context: Context) => Promise<Result>;

/** A middy handler whose body gets the broker for its invocation. */
export function lambda<Event, Result>(
  runtime: Runtime,
  body: (broker: Broker, event: Event) => Promise<Result>,
): Handler<Event, Result> {
  const brokers = new WeakMap<Context, Broker>();
  const openBroker: middy.MiddlewareObj<Event, Result> = {
    before: ({ context }) => {
      brokers.set(
        context,
        runtime.open({ requestId: context.awsRequestId, remainingMs: context.getRemainingTimeInMillis() }),
      );
    },
  };
  // middy's early timeout would return while the body still runs. The broker's own deadline stops it instead.
  return middy<Event, Result>({ timeoutEarlyInMillis: 0 })
    .use(openBroker)
    .handler((event, context) => body(brokers.get(context)!, event));
}
