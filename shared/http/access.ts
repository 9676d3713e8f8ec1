import { holdsAny, isSuperUser, isTenantAdmin, notAuthorized } from '../auth/authorize.ts';
import type { Broker } from '../broker.ts';
import { fullName } from '../wire/names.ts';
import type { Call, Route } from './route.ts';

/** Runs before anything is looked up, so a denial is the same whether or not its subject exists. */
export async function checkAccess(broker: Broker, route: Route, call: Call): Promise<void> {
  const needs = await missingRight(broker, route, call);
  if (needs !== undefined) throw notAuthorized(call.principal, needs, deniedStatus(route));
}

/** Pulsar answers 403 for namespaces and policies, and 401 for every other denial. */
export function deniedStatus(route: Route): 401 | 403 {
  if (route.path.startsWith('/geminga/')) return 403;
  return route.deniedStatus ?? (route.path.startsWith('/admin/v2/namespaces/{tenant}/') ? 403 : 401);
}

async function missingRight(
  broker: Broker,
  { access, path }: Route,
  call: Call,
): Promise<string | undefined> {
  const { principal } = call;
  if (access === 'public' || access === 'authenticated' || isSuperUser(broker, principal)) return undefined;
  if (access === 'superUser') return 'to be a super-user';
  if (access === 'tenantAdmin') {
    const tenant = call.param('tenant');
    return (await isTenantAdmin(broker, principal, tenant))
      ? undefined
      : `to be an admin of tenant ${tenant}`;
  }

  const [actions, topic] = 'topic' in access ? [access.topic, call.topicName] : [access.namespace, undefined];
  const holds = (fresh: boolean): Promise<boolean> =>
    holdsAny(broker, principal, actions, call.namespace, topic, { fresh });
  // Messages flow on cached grants, as they do on a socket. Administration sees a revocation at once.
  const carriesMessages = /^\/(topics|geminga\/v1\/(publish|replicate|payloads))\//.test(path);
  if ((carriesMessages && (await holds(false))) || (await holds(true))) return undefined;
  return `${actions.join(' or ')} on ${topic === undefined ? call.namespace : fullName(topic)}`;
}
