// The rest (Lambda, DynamoDB, S3, SQS, EventBridge) are in every plan.
const PAID_SERVICES = ['apigatewayv2', 'apigatewaymanagementapi'];
const HEALTH_TIMEOUT_MS = 5_000;

/** Why the broker cannot be deployed there, if it cannot. */
export async function whyNotReady(url: string): Promise<string | undefined> {
  let services: Readonly<Record<string, string>>;
  try {
    const reply = await fetch(new URL('/_localstack/health', url), {
      signal: AbortSignal.timeout(HEALTH_TIMEOUT_MS),
    });
    services = ((await reply.json()) as { services: Record<string, string> }).services;
    if (typeof services !== 'object') throw new Error('Something else answers there');
  } catch {
    return (
      `LocalStack is not running at ${url}.\n` +
      'Start it with `LOCALSTACK_AUTH_TOKEN=… docker compose up --wait`, or set LOCALSTACK_URL.'
    );
  }
  const missing = PAID_SERVICES.filter((name) => !['available', 'running'].includes(services[name] ?? ''));
  if (missing.length === 0) return undefined;
  return `The LocalStack at ${url} lacks ${missing.join(' and ')}. WebSocket and HTTP APIs need its Base plan or higher.`;
}
