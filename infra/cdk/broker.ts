import type { Distribution } from 'aws-cdk-lib/aws-cloudfront';
import type { Alarm } from 'aws-cdk-lib/aws-cloudwatch';
import type { ITable } from 'aws-cdk-lib/aws-dynamodb';
import { LogGroup, RetentionDays, type ILogGroup } from 'aws-cdk-lib/aws-logs';
import type { IBucket } from 'aws-cdk-lib/aws-s3';
import type { ISecret } from 'aws-cdk-lib/aws-secretsmanager';
import { Construct } from 'constructs';
import { createAlarms } from './alarms.ts';
import { addRoutes, createApis, SOCKET_STAGE } from './apis.ts';
import { checkProps } from './check-props.ts';
import { createDashboard } from './dashboard.ts';
import { createDistribution } from './distribution.ts';
import { DEFAULT_SUPER_USERS, environmentOf } from './environment.ts';
import { createFunctions, type BrokerFunctions } from './functions.ts';
import { addOutputs } from './outputs.ts';
import type { BrokerProps } from './props.ts';
import { createQueues } from './queues.ts';
import { createSigningSecret } from './secret.ts';
import { createBucket, createTable, removalPolicyOf } from './storage.ts';
import { addTriggers } from './triggers.ts';

/**
 * A whole Geminga broker.
 *
 * @example
 * const broker = new Broker(stack, 'Broker', { cluster: 'us-east' });
 * worker.addEnvironment('GEMINGA_URL', broker.url);
 */
export class Broker extends Construct {
  /** What clients take as `GEMINGA_URL`: CloudFront's address, or without it the HTTP API's. */
  readonly url: string;
  readonly httpApiUrl: string;
  /** It takes Pulsar's path in the query parameter `pulsarPath`. */
  readonly webSocketApiUrl: string;
  readonly table: ITable;
  readonly bucket: IBucket;
  /** Absent with `publicKey`. */
  readonly signingSecret?: ISecret;
  /** Absent with `cloudFront: false`. */
  readonly distribution?: Distribution;
  readonly functions: BrokerFunctions;
  readonly logGroup: ILogGroup;
  readonly alarms: readonly Alarm[];

  constructor(scope: Construct, id: string, props: BrokerProps = {}) {
    super(scope, id);
    checkProps(props);

    this.table = props.table ?? createTable(this, props);
    this.bucket = props.bucket ?? createBucket(this, props);
    if (props.publicKey === undefined) {
      this.signingSecret = props.signingSecret ?? createSigningSecret(this, props);
    }
    this.logGroup = new LogGroup(this, 'Logs', {
      retention: props.logRetention ?? RetentionDays.ONE_MONTH,
      removalPolicy: removalPolicyOf(props),
    });
    const queues = createQueues(this);

    const apis = createApis(this);
    if (props.cloudFront !== false) this.distribution = createDistribution(this, apis, props.domain);
    this.url = `https://${props.domain?.name ?? this.distribution?.distributionDomainName ?? apis.httpHost}`;
    this.httpApiUrl = `https://${apis.httpHost}`;
    this.webSocketApiUrl = `wss://${apis.socketHost}/${SOCKET_STAGE}`;

    const { table, bucket, signingSecret, logGroup } = this;
    const resources = { table, bucket, signingSecret, queues, apis };
    const environment = environmentOf(this, props, resources, this.url);
    const { memoryMegabytes } = props;
    this.functions = createFunctions(this, { resources, environment, logGroup, memoryMegabytes });
    addRoutes(apis, this.functions);
    addTriggers(this.functions, queues);

    this.alarms =
      props.alarms === false ? [] : createAlarms(this, props.alarms ?? {}, resources, this.functions);
    if (props.dashboard) createDashboard(this, resources, this.functions, this.alarms);
    addOutputs(this, (props.superUsers ?? DEFAULT_SUPER_USERS)[0]!);
  }
}
