import type { Broker } from './broker.ts';
import type { WorkRef } from './ports.ts';

/** Everything on a work list that is due by `until`. The index lags, so read an item before acting on it. */
export async function* eachWork(
  broker: Broker,
  list: string,
  until: number = Number.MAX_SAFE_INTEGER,
): AsyncGenerator<WorkRef> {
  let after: WorkRef | undefined;
  do {
    const page = await broker.table.work({ list, until, after });
    yield* page.items;
    after = page.next;
  } while (after !== undefined);
}
