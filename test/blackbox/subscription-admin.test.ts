import { describe, expect } from 'vitest';
import { eventually } from '../support/sockets.ts';
import { unique } from '../support/target.ts';
import { blackBox, numbered, ONE_KEY, TOPIC_KINDS } from './scene.ts';

const test = blackBox();
const EARLIEST = { ledgerId: -1, entryId: -1 };

describe.concurrent('admin routes', () => {
  test('a tenant, a namespace and a topic are made, used, listed and deleted', async ({ scene }) => {
    const tenant = unique('tenant');
    const status = async (method: string, path: string, body?: unknown) =>
      (await scene.http(method, `/admin/v2/${path}`, body)).status;
    const allowedClusters = await scene.admin('GET', 'clusters');
    const [namespace, topic] = [`namespaces/${tenant}/shop`, `persistent/${tenant}/shop/orders`];
    expect(await status('PUT', `tenants/${tenant}`, { adminRoles: [], allowedClusters })).toBe(204);
    expect([await status('PUT', namespace), await status('PUT', topic), await status('PUT', topic)]).toEqual([
      204, 204, 409,
    ]);
    expect(await scene.admin('GET', 'tenants')).toContain(tenant);
    expect(await scene.admin('GET', `namespaces/${tenant}`)).toEqual([`${tenant}/shop`]);
    expect(await scene.admin('GET', `persistent/${tenant}/shop`)).toEqual([
      `persistent://${tenant}/shop/orders`,
    ]);
    const producer = await scene.connect(`/ws/v2/producer/${topic}`);
    await producer.publish('order');
    expect([
      await status('DELETE', `tenants/${tenant}`),
      await status('DELETE', namespace),
      await status('DELETE', topic),
    ]).toEqual([409, 409, 412]);
    await producer.close();
    await eventually(async () => expect(await status('DELETE', topic)).toBe(204));
    expect([await status('DELETE', namespace), await status('DELETE', `tenants/${tenant}`)]).toEqual([
      204, 204,
    ]);
    expect(await status('GET', `${topic}/stats`)).toBe(404);
  });

  test('peek shows a message without taking it, and skip passes it', async ({ scene }) => {
    const topic = await scene.topic();
    await (await topic.producer()).publishAll(numbered(3), { key: 'k', properties: { a: 'b' } });
    const sub = `${topic.path}/subscription/sub`;
    await scene.admin('PUT', sub, EARLIEST);
    const { text, headers } = await scene.http('GET', `/admin/v2/${sub}/position/2`);
    expect([text, headers.get('x-pulsar-partition-key'), headers.get('x-pulsar-property')]).toEqual([
      'm1',
      'k',
      '{"a":"b"}',
    ]);
    expect((await scene.http('GET', `/admin/v2/${sub}/position/4`)).status).toBe(404);
    await scene.admin('POST', `${sub}/skip/2`);
    expect(await (await topic.consumer()).takeTexts(1)).toEqual(['m2']);
  });

  test('a subscription named my/sub can be reset and deleted', async ({ scene }) => {
    const topic = await scene.topic();
    await (await topic.producer()).publish('first');
    await (await topic.consumer({ subscriptionInitialPosition: 'Latest' }, 'my/sub')).close();
    await scene.admin('POST', `${topic.path}/subscription/my%2Fsub/resetcursor/0`);
    await topic.shows({ msgBacklog: 1, consumers: 0 }, 'my/sub');
    await scene.admin('DELETE', `${topic.path}/subscription/my%252Fsub`);
    expect(await scene.admin('GET', `${topic.path}/subscriptions`)).toEqual([]);
  });
});

describe.concurrent.each(TOPIC_KINDS)('subscriptions of a $kind topic', ({ partitions }) => {
  test("stats have Pulsar's fields, and a subscription in use is deleted only by force", async ({
    scene,
  }) => {
    const topic = await scene.topic(partitions);
    await (await topic.producer({ producerName: 'till' })).publishAll(numbered(3), ONE_KEY);
    const consumer = await topic.consumer({ subscriptionType: 'Shared', consumerName: 'worker' });
    consumer.ack((await consumer.take(3))[0]);
    await topic.shows({ msgBacklog: 2 });
    const sub = {
      type: 'Shared',
      unackedMessages: 2,
      msgOutCounter: 3,
      consumers: [{ consumerName: 'worker', unackedMessages: 2 }],
    };
    expect(await topic.stats()).toMatchObject({
      msgInCounter: 3,
      publishers: [{ producerName: 'till' }],
      subscriptions: { sub },
    });
    const path = `/admin/v2/${topic.path}/subscription/sub`;
    expect([(await scene.http('PUT', path)).status, (await scene.http('DELETE', path)).status]).toEqual([
      409, 412,
    ]);
    expect((await scene.http('DELETE', `${path}?force=true`)).status).toBe(204);
    await consumer.closed;
  });

  test('explain says why a subscription is not moving', async ({ scene }) => {
    const topic = await scene.topic(partitions);
    const says = (words: RegExp) =>
      eventually(async () =>
        expect((await scene.http('GET', `/geminga/v1/${topic.path}/subscription/sub/explain`)).text).toMatch(
          words,
        ),
      );
    const producer = await topic.producer();
    await producer.publishAll(numbered(2), { key: 'order-7' });
    await scene.admin('PUT', `${topic.path}/subscription/sub`, EARLIEST);
    await says(/no consumer/i);
    const full = await topic.consumer({ subscriptionType: 'Key_Shared', receiverQueueSize: 1 });
    await says(/receiver queue/i);
    await full.close();
    await topic.shows({ consumers: 0 });
    await topic.consumer({ subscriptionType: 'Key_Shared', strictKeyOrder: true });
    await says(/order-7/);
    const deliverAt = Date.now() + 30 * 86_400_000;
    await producer.publish('later', { deliverAt });
    await says(new RegExp(new Date(deliverAt).toISOString().slice(0, 16)));
  });
});
