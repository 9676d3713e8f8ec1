import type { Broker } from '../broker.ts';
import { listRecords, readRecord, unfinished, type Place, type ReadOptions } from './records.ts';

export const TENANTS_KEY = 'cat#tenants';
export const PUBLIC_TENANT = 'public';
/** The incarnation of the tenant and the namespace that exist from the start. */
export const BUILT_IN_ID = 'builtin';

export interface Tenant {
  /** The incarnation, so that a new tenant inherits nothing from an old one of the same name. */
  readonly id: string;
  readonly adminRoles: readonly string[];
  /** Absent only on the `public` tenant as it starts out, which may use every cluster. */
  readonly allowedClusters?: readonly string[];
  /** Someone is checking that it is empty. No namespace or topic can be added meanwhile. */
  readonly deleting?: boolean;
}

const PUBLIC: Tenant = { id: BUILT_IN_ID, adminRoles: [] };

export function tenantPlace(name: string): Place<Tenant> {
  return {
    key: { pk: TENANTS_KEY, sk: name },
    initial: name === PUBLIC_TENANT ? PUBLIC : undefined,
    schedule: (tenant, broker) => (tenant.deleting ? unfinished(broker) : undefined),
  };
}

export function findTenant(broker: Broker, name: string, options?: ReadOptions): Promise<Tenant | undefined> {
  return readRecord(broker, tenantPlace(name), options);
}

export function listTenants(broker: Broker): Promise<Map<string, Tenant>> {
  return listRecords(broker, TENANTS_KEY, [[PUBLIC_TENANT, PUBLIC]]);
}
