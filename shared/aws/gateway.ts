import {
  type ApiGatewayManagementApiClient,
  DeleteConnectionCommand,
  GetConnectionCommand,
  PostToConnectionCommand,
} from '@aws-sdk/client-apigatewaymanagementapi';
import type { Gateway, Metrics, PostResult } from '../ports.ts';
import { type CallOptions, type Deadline, statusOf } from './deadline.ts';

const SERVICE = 'API Gateway';

// By status, since emulators leave out the header that names the error.
const POST_REFUSALS = new Map<number | undefined, PostResult>([
  [410, 'gone'],
  [413, 'tooLarge'],
  [429, 'throttled'],
]);

export interface GatewayClients {
  /** Makes one attempt, for posts. */
  readonly once: () => ApiGatewayManagementApiClient;
  readonly retrying: () => ApiGatewayManagementApiClient;
}

export function awsGateway(clients: GatewayClients, deadline: Deadline, metrics: Metrics): Gateway {
  async function found(send: (options: CallOptions) => Promise<unknown>): Promise<boolean> {
    try {
      await deadline.call(SERVICE, send);
      return true;
    } catch (error) {
      if (statusOf(error) === 410) return false;
      throw error;
    }
  }

  return {
    post: (ConnectionId, frame) =>
      deadline.call(SERVICE, async (options) => {
        try {
          const command = new PostToConnectionCommand({ ConnectionId, Data: Buffer.from(frame) });
          await clients.once().send(command, options);
          return 'sent';
        } catch (error) {
          const refusal = POST_REFUSALS.get(statusOf(error));
          if (refusal === undefined) throw error;
          if (refusal === 'throttled') metrics.record('Throttles', 1);
          return refusal;
        }
      }),
    isOpen: (ConnectionId) =>
      found((options) => clients.retrying().send(new GetConnectionCommand({ ConnectionId }), options)),
    async close(ConnectionId) {
      await found((options) =>
        clients.retrying().send(new DeleteConnectionCommand({ ConnectionId }), options),
      );
    },
  };
}
