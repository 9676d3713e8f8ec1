import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { check } from './check/index.ts';
import { History } from './history.ts';

/** Three messages of one key with receipts, and a subscription that has got nothing yet. */
function story(subscription = {}) {
  const history = new History();
  const place = (n) => ({ partition: 0, index: n, ledgerId: n });
  const content = (n) => ({ name: `m${n}`, payload: `m${n} `, key: 'k', properties: {} });
  for (const n of [0, 1, 2]) {
    const receipts = [{ atMs: 11 + 2 * n, place: place(n) }];
    history.messages.set(`m${n}`, {
      ...content(n),
      log: 'c/t',
      copiesTo: [],
      producer: 'p',
      sentAtMs: 10 + 2 * n,
      receipts,
    });
  }
  const moves = [{ to: { kind: 'earliest' }, askedAtMs: 0, doneAtMs: 1 }];
  const record = {
    label: 's',
    log: 'c/t',
    type: 'Failover',
    moves,
    connections: [],
    received: [],
    ...subscription,
  };
  history.subscriptions.push(record);
  const connect = (more = {}) => {
    const connection = {
      label: 'c',
      numbered: true,
      window: 10,
      nackDelayMs: 100,
      askedAtMs: 0,
      openedAtMs: 1,
      ...more,
    };
    record.connections.push(connection);
    return connection;
  };
  const connection = connect();
  let nowMs = 0;
  const get = (n, answer = 'ack', more = {}) => {
    const atMs = (nowMs += 1000);
    const answers = answer ? [{ kind: answer, atMs: atMs + 1, confirmedAtMs: atMs + 2 }] : [];
    record.received.push({
      ...content(n),
      ...place(n),
      atMs,
      connection,
      publishTimeMs: 10,
      redeliveryCount: 0,
      answers,
      ...more,
    });
  };
  const gets = (...numbers) => numbers.forEach((n) => get(n));
  return {
    history,
    record,
    connection,
    connect,
    get,
    gets,
    place,
    message: (n) => history.messages.get(`m${n}`),
  };
}

const KEYED = { type: 'Key_Shared' };
const CASES = [
  ['a clean run', [], (s) => s.gets(0, 1, 2)],
  ['a missing message', ['nothing lost'], (s) => s.gets(0, 2)],
  ['a nacked message that never returns', ['nothing lost'], (s) => (s.get(0, 'nack'), s.gets(1, 2))],
  [
    'a nacked message that returns',
    [],
    (s) => (s.get(0, 'nack'), s.gets(1, 2), s.get(0, 'ack', { redeliveryCount: 1 })),
  ],
  ['a nack that is not counted', ['redelivery count'], (s) => (s.get(0, 'nack'), s.gets(0, 1, 2))],
  [
    'a count with no failure',
    ['redelivery count'],
    (s) => (s.gets(0, 1), s.get(2, 'ack', { redeliveryCount: 1 })),
  ],
  ['swapped messages', ['order'], (s) => s.gets(1, 0, 2)],
  ['swapped messages on Shared', [], (s) => s.gets(1, 0, 2), { type: 'Shared' }],
  ['a duplicate', ['no duplicate'], (s) => s.gets(0, 1, 2, 0)],
  ['a duplicate under faults', [], (s) => ((s.history.faulty = true), s.gets(0, 1, 2, 0))],
  [
    'a duplicate after a consumer left with it',
    [],
    (s) => (s.get(0, null, { connection: s.connect({ end: { atMs: 1500, clean: true } }) }), s.gets(0, 1, 2)),
    { type: 'Shared' },
  ],
  [
    'an ack that a later connection does not see',
    ['durable acks'],
    (s) => {
      s.history.faulty = true;
      s.gets(0, 1, 2);
      s.get(0, 'ack', { connection: s.connect({ askedAtMs: 3000, openedAtMs: 3001 }) });
    },
  ],
  ['another payload', ['nothing invented'], (s) => (s.gets(0, 1), s.get(2, 'ack', { payload: 'm2 x' }))],
  ['a message that nobody sent', ['nothing invented'], (s) => s.gets(0, 1, 2, 3)],
  ['a second copy', ['one copy'], (s) => (s.gets(0, 1, 2), s.get(2, 'ack', s.place(3)))],
  ['a false duplicate', ['nothing lost'], (s) => (delete s.message(2).receipts[0].place, s.gets(0, 1))],
  ['an early message', ['never early'], (s) => ((s.message(2).dueAtMs = 3001), s.gets(0, 1, 2))],
  [
    'a log against the order of receipts',
    ['publish order'],
    (s) => ((s.message(0).sentAtMs = 14), s.gets(0, 1, 2)),
  ],
  [
    'an old message on a subscription at latest',
    ['right start'],
    (s) => s.gets(1, 2),
    { moves: [{ to: { kind: 'latest' }, askedAtMs: 14, doneAtMs: 15 }] },
  ],
  [
    'a key with two consumers',
    ['one holder of a key'],
    (s) => (
      s.get(0, 'ack', { connection: s.connect(), answers: [{ kind: 'ack', atMs: 2500 }] }),
      s.gets(1, 2)
    ),
    KEYED,
  ],
  [
    'a key that goes on past a nack',
    ['key order after a nack'],
    (s) => (s.get(0, 'nack'), s.get(1), s.get(0, 'ack', { redeliveryCount: 1 }), s.get(2)),
    KEYED,
  ],
  [
    'two of a key out at once, if strict',
    ['strict key order'],
    (s) => (s.get(0, 'ack', { answers: [{ kind: 'ack', atMs: 2500 }] }), s.gets(1, 2)),
    { ...KEYED, strictKeyOrder: true },
  ],
  ['two Exclusive consumers', ['exclusive'], (s) => (s.connect(), s.gets(0, 1, 2)), { type: 'Exclusive' }],
  [
    'more than was asked for',
    ['permits'],
    (s) => ((s.connection.permits = [{ atMs: 0, total: 2 }]), s.gets(0, 1, 2)),
  ],
];

test.each(CASES)('%s breaks %j', (_, promises, play, subscription = {}) => {
  const setting = story(subscription);
  play(setting);
  expect(check(setting.history).map(({ promise }) => promise)).toEqual(promises);
});

test('the checker imports nothing but itself and the history', () => {
  const folder = new URL('check/', import.meta.url);
  const sources = [...readdirSync(folder), '../history.ts'].map((file) =>
    readFileSync(new URL(file, folder), 'utf8'),
  );
  const imports = sources.flatMap((source) => [...source.matchAll(/ from '(.+)'/g)].map((match) => match[1]));
  expect(imports.filter((path) => !/^(\.\/\w+|\.\.\/history)\.ts$/.test(path))).toEqual([]);
});
