import { Stack } from 'aws-cdk-lib';
import { HttpApi, HttpRoute, HttpRouteKey, WebSocketApi, WebSocketStage } from 'aws-cdk-lib/aws-apigatewayv2';
import { WebSocketLambdaAuthorizer } from 'aws-cdk-lib/aws-apigatewayv2-authorizers';
import { HttpLambdaIntegration, WebSocketLambdaIntegration } from 'aws-cdk-lib/aws-apigatewayv2-integrations';
import type { Construct } from 'constructs';
import type { BrokerFunctions } from './functions.ts';
import { waive } from './waivers.ts';

/** Part of the WebSocket API's address, so it never changes. */
export const SOCKET_STAGE = 'ws';

export interface Apis {
  readonly http: HttpApi;
  readonly httpHost: string;
  readonly socket: WebSocketApi;
  readonly socketHost: string;
  readonly socketStage: WebSocketStage;
}

/**
 * The APIs with no routes yet. The functions' environment holds the APIs' addresses, and the routes name
 * the functions, so the order is: APIs, CloudFront, functions, routes.
 */
export function createApis(scope: Construct): Apis {
  const { region, urlSuffix } = Stack.of(scope);
  const apiName = scope.node.path.replaceAll('/', '-').slice(-100);
  const http = new HttpApi(scope, 'HttpApi', { apiName: `${apiName}-http` });
  const socket = new WebSocketApi(scope, 'SocketApi', { apiName: `${apiName}-socket` });
  const socketStage = new WebSocketStage(scope, 'SocketStage', {
    webSocketApi: socket,
    stageName: SOCKET_STAGE,
    autoDeploy: true,
  });
  for (const api of [http, socketStage]) {
    waive(api, { APIG1: 'An access log has a line for each frame, and would cost a fifth as much again.' });
  }
  waive(http, { APIG4: "The function checks each request's token itself, to answer in Pulsar's shape." });
  waive(socket, { APIG4: 'A WebSocket API can authorize $connect only, and that route has the authorizer.' });
  const hostOf = ({ apiId }: { apiId: string }): string => `${apiId}.execute-api.${region}.${urlSuffix}`;
  return { http, httpHost: hostOf(http), socket, socketHost: hostOf(socket), socketStage };
}

export function addRoutes({ http, socket }: Apis, functions: BrokerFunctions): void {
  new HttpRoute(http, 'DefaultRoute', {
    httpApi: http,
    routeKey: HttpRouteKey.DEFAULT,
    integration: new HttpLambdaIntegration('Integration', functions.http),
  });

  // With an identity source the gateway would refuse a browser, whose token is in the query.
  const authorizer = new WebSocketLambdaAuthorizer('Authorizer', functions.authorizer, {
    identitySource: [],
  });
  for (const route of ['$connect', '$default', '$disconnect']) {
    socket.addRoute(route, {
      // One for each route: a shared integration gets the right to invoke for its first route only.
      integration: new WebSocketLambdaIntegration('Integration', functions.socket),
      authorizer: route === '$connect' ? authorizer : undefined,
    });
  }
}
