import { expect } from 'vitest';
import { withBroker } from './helpers.ts';

const test = withBroker();

test('the admission route refuses only a topic that a handshake would not make, and makes none', async ({
  client: { admin },
}) => {
  const ask = (topic: string) =>
    admin.request('GET', `/geminga/v1/admission/consume/persistent/public/${topic}`).then(
      () => 'admitted',
      (error) => error.code,
    );
  await admin.createTopic('two', { partitions: 2 });
  expect(await ask('default/new')).toBe('admitted');
  expect(await ask('default/two-partition-1')).toBe('admitted');
  for (const topic of ['default/two-partition-2', 'default/new-partition-0', 'nowhere/new'])
    expect(await ask(topic)).toBe('TopicNotFound');
  expect(await admin.listTopics('public/default')).toHaveLength(2);

  await admin.createNamespace('public/strict');
  await admin.request('POST', '/admin/v2/namespaces/public/strict/autoTopicCreation', {
    allowAutoTopicCreation: false,
  });
  expect(await ask('strict/new')).toBe('TopicNotFound');
});
