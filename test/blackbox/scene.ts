import { test as base } from 'vitest';
import * as wire from '../support/sockets.ts';
import { unique, useTarget } from '../support/target.ts';

/** Runs a suite on both kinds of topic. */
export const TOPIC_KINDS = [
  { kind: 'plain', partitions: 0 },
  { kind: 'partitioned', partitions: 3 },
];

/** Messages with one key keep their order on a partitioned topic too. */
export const ONE_KEY = { key: 'k' };

export function numbered(count: number, start = 0) {
  return wire.range(count, start).map((n) => `m${n}`);
}

function createScene(address: wire.Address) {
  const sockets: wire.Socket[] = [];
  const topics: string[] = [];
  const track = async (opening: Promise<wire.Socket>) => {
    const socket = await opening;
    sockets.push(socket);
    return socket;
  };
  const admin = (method: string, path: string, body?: unknown) => wire.admin(address, method, path, body);
  const http = (method: string, path: string, body?: unknown) => wire.http(address, method, path, body);

  /** A new topic in public/default, unless it is named. A plain one is made by its first use. */
  async function topic(partitions = 0, name = unique('topic')) {
    const path = wire.pathOf(name);
    topics.push(partitions > 0 ? `${path}/partitions` : path);
    if (partitions > 0) await admin('PUT', `${path}/partitions`, partitions);
    const stats = () => admin('GET', `${path}/${partitions > 0 ? 'partitioned-stats' : 'stats'}`);
    const subscription = async (subscriptionName = 'sub') => (await stats()).subscriptions[subscriptionName];
    return {
      name,
      full: name.includes('://') ? name : `persistent://public/default/${name}`,
      path,
      stats,
      subscription,
      producer: (query?: wire.Query) => track(wire.openProducer(address, name, query)),
      reader: (query?: wire.Query) => track(wire.openReader(address, name, query)),
      /** On `sub`, from the earliest message, unless the query says otherwise. */
      consumer: (query?: wire.Query, subscriptionName = 'sub') =>
        track(
          wire.openConsumer(address, name, subscriptionName, {
            subscriptionInitialPosition: 'Earliest',
            ...query,
          }),
        ),
      /** Waits until the subscription's stats show these values. */
      shows: (expected: Record<string, unknown>, subscriptionName = 'sub') =>
        wire.eventually(async () => {
          const found = await subscription(subscriptionName);
          const actual = { ...found, consumers: found.consumers.length };
          if (Object.entries(expected).every(([field, value]) => actual[field] === value)) return;
          throw new Error(`Expected ${JSON.stringify(expected)} in ${JSON.stringify(found)}`);
        }),
    };
  }

  return {
    admin,
    http,
    topic,
    connect: (path: string, query?: wire.Query) => track(wire.connect(address, path, query)),
    async end() {
      await Promise.all(sockets.map((socket) => socket.close()));
      // A deployed broker outlives the run.
      for (const path of topics) await http('DELETE', `/admin/v2/${path}?force=true`);
    },
  };
}

export type Scene = ReturnType<typeof createScene>;

/** A `test` whose `scene` closes its sockets and deletes its topics afterwards. */
export function blackBox() {
  const address = useTarget();
  return base.extend<{ scene: Scene }>({
    // oxlint-disable-next-line no-empty-pattern -- vitest reads a fixture's needs from this pattern
    scene: async ({}, use) => {
      const scene = createScene(address);
      await use(scene);
      await scene.end();
    },
  });
}
