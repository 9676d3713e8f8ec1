import * as v from 'valibot';
import { isRole, MAX_ROLE_BYTES } from '../auth/tokens.ts';
import type { Broker } from '../broker.ts';
import { listClusters } from '../catalog/clusters.ts';
import { listNamespaces } from '../catalog/namespaces.ts';
import { changeRecord } from '../catalog/records.ts';
import { findTenant, listTenants, tenantPlace, type Tenant } from '../catalog/tenants.ts';
import { json, jsonBody, NO_CONTENT, type Call, type Reply, type Route } from '../http/route.ts';
import { BrokerError } from '../wire/errors.ts';
import { quote } from '../wire/names.ts';
import { inUse, invalid, refuseForce } from './input.ts';
import { findReplicationUse } from './replication-use.ts';

// Every check of a grant reads the tenant's item.
export const MAX_TENANT_ADMINS = 100;

const TENANT_INFO = v.strictObject({
  adminRoles: v.nullish(v.pipe(v.array(v.string()), v.maxLength(MAX_TENANT_ADMINS)), []),
  allowedClusters: v.nullish(v.array(v.string()), []),
});

export function checkRole(role: string): void {
  if (!isRole(role)) {
    throw invalid(`The role ${quote(role)} must be 1 to ${MAX_ROLE_BYTES} bytes with no control character`);
  }
}

export async function requireTenant(broker: Broker, name: string): Promise<Tenant> {
  const tenant = await findTenant(broker, name);
  if (tenant === undefined) throw tenantNotFound(name);
  return tenant;
}

export function tenantNotFound(name: string): BrokerError {
  return new BrokerError('NotFound', `Tenant ${name} does not exist`);
}

async function readTenant(
  broker: Broker,
  call: Call,
): Promise<{ adminRoles: string[]; allowedClusters: string[] }> {
  const { adminRoles, allowedClusters } = jsonBody(call, v.nullish(TENANT_INFO, {}));
  adminRoles.forEach(checkRole);
  const known = await listClusters(broker);
  const unknown = allowedClusters.find((cluster) => !known.includes(cluster));
  if (unknown !== undefined || allowedClusters.length === 0) {
    const problem =
      unknown === undefined ? 'allowedClusters is empty' : `Cluster ${quote(unknown)} does not exist`;
    throw invalid(`${problem}. The clusters are: ${known.join(', ')}`);
  }
  return { adminRoles: [...new Set(adminRoles)], allowedClusters: [...new Set(allowedClusters)] };
}

async function createTenant(broker: Broker, call: Call): Promise<Reply> {
  const name = call.param('tenant');
  const tenant = { id: broker.random.id(12), ...(await readTenant(broker, call)) };
  const stored = await changeRecord(broker, tenantPlace(name), (current) => current ?? tenant);
  if (stored.id !== tenant.id) throw new BrokerError('AlreadyExists', `Tenant ${name} already exists`);
  return NO_CONTENT;
}

async function updateTenant(broker: Broker, call: Call): Promise<Reply> {
  const name = call.param('tenant');
  const info = await readTenant(broker, call);
  await changeRecord(broker, tenantPlace(name), async (current) => {
    if (current === undefined) throw tenantNotFound(name);
    const before = current.allowedClusters ?? (await listClusters(broker));
    const dropped = before.filter((cluster) => !info.allowedClusters.includes(cluster));
    const use = await findReplicationUse(broker, name, current, dropped);
    if (use) throw invalid(`${use.user} still uses cluster ${use.cluster}`, 409);
    return { ...current, ...info };
  });
  return NO_CONTENT;
}

async function getTenant(broker: Broker, call: Call): Promise<Reply> {
  const { adminRoles, allowedClusters } = await requireTenant(broker, call.param('tenant'));
  return json({ adminRoles, allowedClusters: allowedClusters ?? (await listClusters(broker)) });
}

async function deleteTenant(broker: Broker, call: Call): Promise<Reply> {
  const name = call.param('tenant');
  refuseForce(call, 'tenant', 'namespaces');
  const { id } = await changeRecord(broker, tenantPlace(name), async (current) => {
    if (current === undefined) throw tenantNotFound(name);
    const namespaces = await listNamespaces(broker, name, current);
    if (namespaces.size > 0) throw inUse(`Tenant ${name}`, 'namespaces', [...namespaces.keys()]);
    return { ...current, deleting: true };
  });
  if ((await finishTenantDeletion(broker, name))?.id === id) {
    throw invalid(`A namespace has just been added to tenant ${name}`, 409);
  }
  return NO_CONTENT;
}

/** Deletes a tenant that is marked and empty. If a namespace got in before the mark, it lifts the mark. */
export function finishTenantDeletion(broker: Broker, name: string): Promise<Tenant | undefined> {
  return changeRecord(broker, tenantPlace(name), async (current) => {
    if (!current?.deleting) return current;
    return (await listNamespaces(broker, name, current)).size > 0
      ? { ...current, deleting: undefined }
      : undefined;
  });
}

const TENANT = '/admin/v2/tenants/{tenant}';

export const TENANT_ROUTES: readonly Route[] = [
  {
    method: 'GET',
    path: '/admin/v2/tenants',
    access: 'superUser',
    handle: async (broker) => json([...(await listTenants(broker)).keys()]),
  },
  { method: 'GET', path: TENANT, access: 'tenantAdmin', handle: getTenant },
  { method: 'PUT', path: TENANT, access: 'superUser', handle: createTenant },
  { method: 'POST', path: TENANT, access: 'superUser', handle: updateTenant },
  { method: 'DELETE', path: TENANT, access: 'superUser', handle: deleteTenant },
];
