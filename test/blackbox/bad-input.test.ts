import { describe, expect } from 'vitest';
import { base64, type Query, Refused, refusal } from '../support/sockets.ts';
import { unique } from '../support/target.ts';
import { blackBox, numbered, ONE_KEY, TOPIC_KINDS } from './scene.ts';

const test = blackBox();

const BAD_SENDS: [frame: string, code: number][] = [
  ['not json', 3],
  ['[1]', 3],
  ['null', 3],
  ['{"payload":"YQ==","properties":[1]}', 3],
  ['{"payload":"YQ==","properties":{"a":{}}}', 3],
  ['{"payload":"YQ==","key":{}}', 3],
  ['{"payload":"YQ==","deliverAfterMs":"soon"}', 3],
  ['{"context":"c"}', 7],
  ['{"payload":"not base64!","context":"c"}', 7],
  ['{"payload":"YQ ==","context":"c"}', 7],
  ['{"payload":"YQ==","eventTime":"1700000000000","context":"c"}', 7],
  ['{"payload":"YQ==","eventTime":"2023-02-30T00:00:00Z","context":"c"}', 7],
];

const BAD_CONSUMER_QUERIES: Query[] = [
  { subscriptionType: 'shared' },
  { subscriptionInitialPosition: 'First' },
  { subscriptionMode: 'Forever' },
  { receiverQueueSize: 'many' },
  { ackTimeoutMillis: 500 },
  { priorityLevel: -1 },
  { maxRedeliverCount: 0 },
  { deadLetterTopic: 'alone' },
];

describe.concurrent('bad input', () => {
  test('a bad send gets its code and cause, and the socket goes on', async ({ scene }) => {
    const topic = await scene.topic();
    const [consumer, producer] = [await topic.consumer(), await topic.producer()];
    for (const [frame, code] of BAD_SENDS) {
      const reply = await producer.request(frame);
      expect(reply, frame).toMatchObject({
        result: `send-error:${code}`,
        errorMsg: expect.stringMatching(/\w+ \w+/),
      });
      if (code === 7) expect(reply.context, frame).toBe('c');
    }
    await producer.publish('good');
    expect(await consumer.takeTexts(1)).toEqual(['good']);
  });

  test('a bad parameter gets 400 and is named', async ({ scene }) => {
    const topic = await scene.topic();
    const attempts = [
      ...BAD_CONSUMER_QUERIES.map((query) => [query, topic.consumer] as const),
      [{ hashingScheme: 'Md5' }, topic.producer] as const,
      [{ messageRoutingMode: 'Anywhere' }, topic.producer] as const,
      [{ messageId: '!!' }, topic.reader] as const,
    ];
    for (const [query, open] of attempts) {
      const { status, body } = await refusal(open(query));
      expect([status, body]).toEqual([400, expect.stringMatching(/^Invalid query params: /)]);
      expect(body).toContain(Object.keys(query)[0]);
    }
  });

  test('a missing namespace gets 404, and a malformed path a 4xx', async ({ scene }) => {
    const missing = await refusal(scene.connect(`/ws/v2/producer/persistent/public/${unique()}/topic`));
    expect([missing.status, missing.body]).toEqual([404, expect.stringMatching(/namespace/i)]);
    for (const path of [
      'v2/producer/persistent/public/default',
      'v2/consumer/persistent/public/default/no-subscription',
      'v2/producer/durable/public/default/topic',
      'v2/producer/persistent/bad%20tenant/default/topic',
      'v2/producer/persistent/public/default/bell%07',
      'v2/consumer/persistent/public/default/topic/line%0Abreak',
      'v2/juggler/persistent/public/default/topic',
    ]) {
      const { status, body } = await refusal(scene.connect(`/ws/${path}`));
      expect([path, Math.floor(status / 100), body]).toEqual([path, 4, expect.stringMatching(/\w+ \w+/)]);
    }
  });

  test('an oversized frame closes its own socket with 1009, and a binary one with 1003', async ({
    scene,
  }) => {
    const topic = await scene.topic();
    const [large, binary, other] = [await topic.producer(), await topic.producer(), await topic.producer()];
    large.send({ payload: base64('x'.repeat(30 * 1024)) });
    binary.ws.send(Buffer.from('{"payload":""}'));
    expect([(await large.closed).code, (await binary.closed).code]).toEqual([1009, 1003]);
    await other.publish('unharmed');
    expect(await (await topic.consumer()).takeTexts(1)).toEqual(['unharmed']);
  });

  test.for(TOPIC_KINDS)(
    'bad frames and foreign ids acknowledge nothing on a $kind topic',
    async ({ partitions }, { scene }) => {
      const [topic, other] = [await scene.topic(partitions), await scene.topic(partitions)];
      const foreign = await (await other.producer()).publish('elsewhere', ONE_KEY);
      await (await topic.producer()).publishAll(numbered(2), ONE_KEY);
      const consumer = await topic.consumer();
      await consumer.take(2);
      const ids = ['!!', 'AAAA', 'CAMQADAA', 'CKwCEAUYAjAA', foreign.messageId, 7];
      const frames = ['not json', '{}', { type: 'permit' }, ...ids.map((messageId) => ({ messageId }))];
      for (const frame of frames) {
        const error = { result: expect.stringMatching(/^send-error:[38]$/), errorMsg: expect.any(String) };
        expect(await consumer.request(frame), JSON.stringify(frame)).toMatchObject(error);
      }
      await consumer.close();
      expect(await (await topic.consumer()).takeTexts(2)).toEqual(numbered(2));
    },
  );

  test('an odd name works on sockets and over HTTP or is refused, and shares no data', async ({ scene }) => {
    const stem = unique('name');
    const endings = [
      '注文',
      'é',
      'e\u0301',
      'a b',
      'a+b',
      'a%20b',
      '100%',
      'a#b',
      'a|b',
      'a?b',
      'a',
      'A',
      "a'$&",
    ];
    const accepted = [];
    for (const name of endings.map((ending) => `${stem}-${ending}`)) {
      const topic = await scene.topic(0, name);
      const producer = await topic
        .producer()
        .catch((error) => (error instanceof Refused ? error : Promise.reject(error)));
      if (producer instanceof Refused) {
        expect([Math.floor(producer.status / 100), producer.body]).toEqual([
          4,
          expect.stringContaining(name),
        ]);
        continue;
      }
      await producer.publish(name);
      accepted.push(topic);
    }
    expect(accepted.map(({ name }) => name)).toEqual(
      expect.arrayContaining([`${stem}-注文`, `${stem}-a`, `${stem}-A`]),
    );
    const listed = await scene.admin('GET', 'persistent/public/default');
    for (const topic of accepted) {
      expect(await (await topic.consumer({}, topic.name)).takeTexts(1)).toEqual([topic.name]);
      const stats = await topic.stats();
      expect([stats.msgInCounter, Object.keys(stats.subscriptions)]).toEqual([1, [topic.name]]);
      expect(listed).toContain(topic.full);
    }
  });
});
