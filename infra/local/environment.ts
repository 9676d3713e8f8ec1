import { ENV, type Environment } from '../../shared/settings.ts';
import { ACCOUNT_ID, REGION } from './lambda.ts';
import { LOOPBACK } from './service.ts';
import type { OutsideStores } from './stores/outside.ts';

// In-process calls never connect. If one did, it would find a closed port here rather than AWS.
const NOWHERE = `http://${LOOPBACK}:1`;

/** The user's variables that reach the functions. The rest are decided by the flags. */
const PASSED_ON = [
  ENV.table,
  ENV.bucket,
  ENV.queueUrl,
  ENV.corsOrigins,
  ENV.watchedSubscriptions,
  ENV.blobThresholdBytes,
  ENV.binaryUrl,
];
const CREDENTIALS = ['AWS_ACCESS_KEY_ID', 'AWS_SECRET_ACCESS_KEY', 'AWS_SESSION_TOKEN'];

export interface BrokerSettings {
  /** @default 'standalone' */
  readonly cluster?: string;
  /** Turns authentication on. */
  readonly secretKey?: Uint8Array;
  /** X.509 DER. Turns authentication on. */
  readonly publicKey?: Uint8Array;
  readonly superUsers?: readonly string[];
  readonly tickSeconds?: number;
}

export function isOpen({ secretKey, publicKey }: BrokerSettings): boolean {
  return secretKey === undefined && publicKey === undefined;
}

/** What the functions get in place of the template's environment. */
export function functionEnvironment(
  settings: BrokerSettings,
  place: { readonly url: string; readonly stage: string; readonly outside: OutsideStores },
  userEnv: Environment,
): Environment {
  const { url, stage, outside } = place;
  const base64 = (key?: Uint8Array): string | undefined => key && Buffer.from(key).toString('base64');
  const passed = [...PASSED_ON, ...(outside.table || outside.bucket ? CREDENTIALS : [])];
  const env = {
    AWS_REGION: REGION,
    AWS_ACCESS_KEY_ID: 'local',
    AWS_SECRET_ACCESS_KEY: 'local',
    AWS_ENDPOINT_URL: NOWHERE,
    AWS_ENDPOINT_URL_DYNAMODB: outside.table?.url,
    AWS_ENDPOINT_URL_S3: outside.bucket?.url,
    [ENV.table]: 'geminga',
    [ENV.bucket]: 'geminga',
    [ENV.queueUrl]: `${NOWHERE}/${ACCOUNT_ID}/timers`,
    [ENV.connectionsUrl]: `${NOWHERE}/${stage}`,
    [ENV.httpUrl]: url,
    [ENV.cluster]: settings.cluster,
    [ENV.authentication]: isOpen(settings) ? 'off' : 'on',
    [ENV.secretKey]: base64(settings.secretKey),
    [ENV.publicKey]: base64(settings.publicKey),
    [ENV.superUsers]: JSON.stringify(settings.superUsers ?? []),
    [ENV.tickSeconds]: settings.tickSeconds?.toString(),
    ...Object.fromEntries(passed.filter((name) => userEnv[name]).map((name) => [name, userEnv[name]])),
  };
  return Object.fromEntries(Object.entries(env).filter(([, value]) => value !== undefined));
}
