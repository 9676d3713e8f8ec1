import { BROKER_ROUTES } from '../admin/broker-routes.ts';
import { CLUSTER_ROUTES } from '../admin/cluster-routes.ts';
import { MESSAGE_ROUTES } from '../admin/message-routes.ts';
import { PERMISSION_ROUTES } from '../admin/permission-routes.ts';
import { TENANT_ROUTES } from '../admin/tenant-routes.ts';
import { TOPIC_CREATION_ROUTES } from '../admin/topic-creation.ts';
import { TOPIC_LIST_ROUTES } from '../admin/topic-lists.ts';
import type { Route } from './route.ts';

/** The first route that fits a request takes it. */
export const ROUTES: readonly Route[] = [
  ...BROKER_ROUTES,
  ...CLUSTER_ROUTES,
  ...TENANT_ROUTES,
  ...TOPIC_LIST_ROUTES,
  ...TOPIC_CREATION_ROUTES,
  ...PERMISSION_ROUTES,
  ...MESSAGE_ROUTES,
];
