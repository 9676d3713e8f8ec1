import { describe } from 'vitest';
import { Client } from '../../client/index.ts';
import { fill, take, texts, withBroker } from './helpers.ts';

const test = withBroker();

describe.concurrent('the client', () => {
  test('sets up and takes down a tenant', async ({ client: { admin }, topic: tenant, expect }) => {
    const namespace = `${tenant}/shop`;
    const topic = `persistent://${namespace}/注文 #1`;
    await admin.createTenant(tenant);
    await admin.createNamespace(namespace);
    await admin.createTopic(topic, { partitions: 2 });
    await admin.createSubscription(topic, 'my/sub', { start: 'earliest' });
    expect(await admin.listNamespaces(tenant)).toEqual([namespace]);
    expect(await admin.listTopics(namespace)).toEqual([`${topic}-partition-0`, `${topic}-partition-1`]);
    expect(await admin.listSubscriptions(topic)).toEqual(['my/sub']);
    await expect(admin.createTopic(topic)).rejects.toMatchObject({ code: 'AlreadyExists', httpStatus: 409 });

    await admin.deleteTopic(topic);
    await expect(admin.listSubscriptions(topic)).rejects.toMatchObject({ code: 'TopicNotFound' });
    await admin.deleteNamespace(namespace);
    await admin.deleteTenant(tenant);
    expect(await admin.listTenants()).not.toContain(tenant);
  });

  test('grants to the very role that it is given', async ({ client: { admin }, expect }) => {
    const roles = ['a b+c%41', 'a/b', 'ops@example.com'];
    const granted = async () =>
      Object.keys(await admin.request('GET', '/admin/v2/namespaces/public/default/permissions'));
    for (const role of roles) await admin.grantPermission('public/default', role, ['read']);
    expect((await granted()).sort()).toEqual(roles);
    for (const role of roles) await admin.revokePermission('public/default', role);
    for (const role of ['a?b', '..'])
      await expect(admin.grantPermission('public/default', role, ['read'])).rejects.toThrow('role');
    expect(await granted()).toEqual([]);
  });

  test("reaches the WebSocket API at its stage's address", async ({ url, topic, expect }) => {
    const client = new Client({ url, socketUrl: `${url}/local` });
    const consumer = await client.subscribe({ topic: `${topic} é&=`, subscription: 'my/sub' });
    await fill(client, `${topic} é&=`, ['x']);
    expect(texts(await take(consumer, 1))).toEqual(['x']);
    await client.close();
  });
});
