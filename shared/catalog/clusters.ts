import type { Broker } from '../broker.ts';
import { listRecords, readRecord, type Place } from './records.ts';

const CLUSTERS_KEY = 'cat#clusters';

/** Pulsar's `ClusterData`. */
export interface ClusterAddresses {
  readonly serviceUrl?: string;
  readonly serviceUrlTls?: string;
  readonly brokerServiceUrl?: string;
  readonly brokerServiceUrlTls?: string;
}

export interface ClusterRecord {
  readonly addresses: ClusterAddresses;
  /** For calls to that cluster. No route returns it. */
  readonly token?: string;
}

export interface Cluster {
  readonly name: string;
  /** Its HTTP API, with no slash at the end. */
  readonly url?: string;
  readonly token?: string;
}

export function clusterPlace(broker: Broker, name: string): Place<ClusterRecord> {
  const initial = name === broker.settings.cluster ? ownCluster(broker) : undefined;
  return { key: { pk: CLUSTERS_KEY, sk: name }, initial };
}

/** May be stale for `policyCacheMs`, unless it finds nothing. */
export async function findCluster(broker: Broker, name: string): Promise<Cluster | undefined> {
  const place = clusterPlace(broker, name);
  const record = (await readRecord(broker, place, { fresh: false })) ?? (await readRecord(broker, place));
  return record && { name, url: httpUrlOf(record.addresses), token: record.token || undefined };
}

export async function listClusters(broker: Broker): Promise<string[]> {
  const own = [broker.settings.cluster, ownCluster(broker)] as const;
  return [...(await listRecords(broker, CLUSTERS_KEY, [own])).keys()];
}

/** Replication goes over HTTP. Of the addresses that speak it, one with TLS comes first. */
export function httpUrlOf(addresses: ClusterAddresses): string | undefined {
  const { serviceUrlTls, brokerServiceUrlTls, serviceUrl, brokerServiceUrl } = addresses;
  const urls = [serviceUrlTls, brokerServiceUrlTls, serviceUrl, brokerServiceUrl];
  const url =
    urls.find((url) => url?.startsWith('https://')) ?? urls.find((url) => url?.startsWith('http://'));
  return url?.endsWith('/') ? url.slice(0, -1) : url;
}

function ownCluster({ settings: { httpUrl, binaryUrl } }: Broker): ClusterRecord {
  return {
    addresses: {
      serviceUrl: httpUrl,
      serviceUrlTls: httpUrl.startsWith('https://') ? httpUrl : undefined,
      brokerServiceUrl: binaryUrl,
    },
  };
}
