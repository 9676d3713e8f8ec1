import { PATH_PARAMETER } from '../../shared/sockets/session.ts';

/**
 * The CloudFront function for `/ws/*`. The WebSocket API refuses any path but its stage, so Pulsar's goes
 * into the query. CloudFront passes both on as they are, and the gateway decodes the query once.
 */
export function pathFunctionCode(stagePath: string): string {
  return `function handler(event) {
  var request = event.request;
  request.querystring.${PATH_PARAMETER} = { value: encodeURIComponent(request.uri) };
  request.uri = ${JSON.stringify(stagePath)};
  return request;
}`;
}
