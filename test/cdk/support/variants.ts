import { generateKeyPairSync } from 'node:crypto';
import { Duration, type Stack } from 'aws-cdk-lib';
import { Certificate } from 'aws-cdk-lib/aws-certificatemanager';
import { Table } from 'aws-cdk-lib/aws-dynamodb';
import { RetentionDays } from 'aws-cdk-lib/aws-logs';
import { HostedZone } from 'aws-cdk-lib/aws-route53';
import { Bucket } from 'aws-cdk-lib/aws-s3';
import { Topic } from 'aws-cdk-lib/aws-sns';
import type { BrokerProps } from '../../../infra/cdk/index.ts';
import { arn } from './resolve.ts';

/** Everything that adds to the template. */
export const everyProp = (stack: Stack): BrokerProps => ({
  cluster: 'us-east',
  superUsers: ["o'ps", 'ci'],
  corsOrigins: ['https://app.example.com'],
  domain: {
    name: 'broker.example.com',
    certificate: Certificate.fromCertificateArn(stack, 'Certificate', arn('acm', 'certificate/c')),
    hostedZone: HostedZone.fromHostedZoneAttributes(stack, 'Zone', {
      hostedZoneId: 'Z1',
      zoneName: 'example.com',
    }),
  },
  binaryUrl: 'pulsar://proxy.example.com:6650',
  recoveryWindow: Duration.days(7),
  archiveAfter: Duration.days(30),
  blobThresholdBytes: 65_536,
  memoryMegabytes: 2048,
  logRetention: RetentionDays.ONE_WEEK,
  alarms: {
    topic: Topic.fromTopicArn(stack, 'Pager', arn('sns', 'pager')),
    maxBacklogAge: Duration.hours(1),
    maxReplicationLag: Duration.minutes(2),
  },
  watchedSubscriptions: ['acme/*', '!*-DLQ/*'],
  dashboard: true,
});

/** Everything that takes from it. */
export const adoptedProps = (stack: Stack): BrokerProps => ({
  table: Table.fromTableName(stack, 'Restored', 'restored'),
  bucket: Bucket.fromBucketName(stack, 'Kept', 'kept'),
  publicKey: generateKeyPairSync('ec', { namedCurve: 'P-256' })
    .publicKey.export({ type: 'spki', format: 'pem' })
    .toString(),
  cloudFront: false,
  alarms: false,
});
