/** What each subscription is owed, and what it must not get. */
import type { History, Move, Received, Sent, Subscribed, Violation } from '../history.ts';
import { comparePlaces, groupBy, placeText, type Logs, type Stored } from './logs.ts';

/** What has yet to arrive. Once faults have stopped for long enough, each of these is a loss. */
export function* debts(history: History, logs: Logs): Generator<Violation> {
  for (const subscription of history.subscriptions) {
    if (subscription.moves.some((move) => move.doneAtMs === undefined) && !subscription.abandoned) {
      yield {
        promise: 'all arrives',
        detail: `${subscription.label} has not been created, or its seek answered`,
      };
      continue;
    }
    const stored = livingIn(history, logs, subscription);
    for (const partition of groupBy(stored, (each) => each.partition).values()) {
      yield* partitionDebts(history, logs, subscription, partition);
    }
  }
  yield* missingCopies(history, logs);
}

function* partitionDebts(history: History, logs: Logs, subscription: Subscribed, partition: Stored[]) {
  const { label, log, moves, abandoned, type, deadLetters } = subscription;
  const trims = history.logs.get(log)?.trims ?? false;
  // A reader holds nothing back, so it is owed only what is kept anyway.
  if (type === 'Reader' && trims) return;
  if (abandoned && type !== 'Reader') return;
  const number = partition[0]!.partition;
  const move = lastMove(subscription, number);
  const all = subscription.received.filter((each) => each.partition === number);
  const epoch = Math.max(move.epochs?.get(number) ?? 0, ...all.map((each) => each.epoch ?? 0));
  const since = all.filter((each) => each.atMs >= move.askedAtMs && (each.epoch ?? epoch) === epoch);
  const byName = groupBy(since, (each) => each.name);
  // After a seek, only its own epoch shows which deliveries it caused.
  const known = moves.length === 1 || move.epochs?.has(number);
  const begins = (each: Stored): boolean =>
    mustInclude(history, subscription, move, each, trims) ||
    (!!known && !!byName.get(each.message.name)?.some(at(each)));

  const from = partition.findIndex(begins);
  const until = abandoned ? partition.findLastIndex((each) => byName.has(each.message.name)) : Infinity;
  for (const each of from < 0 ? [] : partition.slice(from, until + 1)) {
    const { name, dueAtMs } = each.message;
    if (abandoned && dueAtMs !== undefined) continue;
    if (deadLetters && logs.get(deadLetters.log)?.some((letter) => letter.message === each.message)) continue;
    const deliveries = byName.get(name)?.filter(at(each)) ?? [];
    // A plain ack names no epoch, so one from before a seek may count after it.
    const acks = all.filter(
      (other) => at(each)(other) && (other.epoch === undefined || deliveries.includes(other)),
    );
    if (deliveries.length === 0) {
      yield { promise: 'nothing lost', detail: `${label} never got ${name} at ${placeText(each)}` };
    } else if (!abandoned && !acks.some(({ answers }) => answers.some(({ kind }) => kind === 'ack'))) {
      yield {
        promise: 'nothing lost',
        detail: `${label} never got ${name} again, though nobody acknowledged it`,
      };
    }
  }
}

function at(stored: Stored): (delivery: Received) => boolean {
  return (delivery) => comparePlaces(delivery, stored) === 0;
}

/** A seek to an id moves only that id's partition. */
function lastMove({ moves }: Subscribed, partition: number): Move {
  return moves.findLast(({ to }) => to.kind !== 'place' || to.place.partition === partition) ?? moves[0]!;
}

function mustInclude(
  history: History,
  subscription: Subscribed,
  move: Move,
  stored: Stored,
  trims: boolean,
): boolean {
  const { to, doneAtMs = Infinity } = move;
  if (to.kind === 'place' && comparePlaces(stored, to.place) < (to.inclusive ? 0 : 1)) return false;
  if (to.kind === 'time' && (stored.publishTimeMs ?? -Infinity) < to.timeMs) return false;
  if (stored.message.sentAtMs > doneAtMs) return true;
  if (to.kind === 'latest') return false;
  if (!trims || (move.trimmed === false && to.kind === 'place')) return true;
  // It was still kept once the move was done, if a reader that came later found it.
  return history.subscriptions.some(
    (other) =>
      other.type === 'Reader' &&
      other.log === subscription.log &&
      other.moves[0]!.askedAtMs > doneAtMs &&
      other.received.some(at(stored)),
  );
}

/** A deletion ends what was owed before it, and may or may not take what was sent during it. */
function livingIn(history: History, logs: Logs, { log, moves }: Subscribed): readonly Stored[] {
  const deletion = history.logs.get(log)?.deletion;
  const stored = logs.get(log) ?? [];
  if (!deletion) return stored;
  const { doneAtMs = Infinity } = deletion;
  return moves[0]!.askedAtMs < doneAtMs ? [] : stored.filter(({ message }) => message.sentAtMs > doneAtMs);
}

/** A receipt that names no place still promises a copy, and so does a copy in any other cluster. */
function* missingCopies(history: History, logs: Logs): Generator<Violation> {
  const kept = new Map([...logs].map(([log, stored]) => [log, new Set(stored.map((each) => each.message))]));
  const has = (log: string, message: Sent): boolean => kept.get(log)?.has(message) ?? false;
  for (const message of history.messages.values()) {
    const homes = [message.log, ...message.copiesTo];
    if (message.receipts.length === 0 && !homes.some((log) => has(log, message))) continue;
    for (const log of homes) {
      if (has(log, message) || !isWatched(history, log)) continue;
      yield { promise: 'nothing lost', detail: `${message.name} is not in ${log}` };
    }
  }
}

/** Whether some subscription is sure to see all that the log ever holds. */
function isWatched(history: History, log: string): boolean {
  const { trims, deletion } = history.logs.get(log) ?? {};
  const [first] = history.messages.values();
  return (
    !deletion &&
    history.subscriptions.some(
      ({ moves: [start, ...seeks], ...each }) =>
        each.log === log &&
        !each.abandoned &&
        seeks.length === 0 &&
        start!.to.kind === 'earliest' &&
        (!trims || (each.type !== 'Reader' && start!.doneAtMs! <= first!.sentAtMs)),
    )
  );
}

/** Nothing from before a subscription's start, its last seek, or its topic's deletion. */
export function* checkStarts(history: History, logs: Logs): Generator<Violation> {
  for (const subscription of history.subscriptions) {
    const { label, log, moves, received } = subscription;
    const deletion = history.logs.get(log)?.deletion;
    for (const delivery of received) {
      const storedAtMs = history.messages.get(delivery.name)?.receipts[0]?.atMs ?? Infinity;
      if (deletion && storedAtMs < deletion.askedAtMs && delivery.connection.askedAtMs > deletion.doneAtMs!) {
        yield {
          promise: 'starts empty',
          detail: `${label} got ${delivery.name} after its topic was deleted`,
        };
      }
      const move = lastMove(subscription, delivery.partition);
      const epoch = move.epochs?.get(delivery.partition) ?? Infinity;
      if (move !== moves[0] && (delivery.epoch ?? -1) < epoch) continue;
      if (
        history.messages.get(delivery.name)?.log === log &&
        isBefore(move, delivery, storedAtMs, logs.get(log)!)
      ) {
        yield {
          promise: 'right start',
          detail: `${label} got ${delivery.name}, from before ${JSON.stringify(move.to)}`,
        };
      }
    }
  }
}

function isBefore(
  { to, askedAtMs }: Move,
  delivery: Received,
  storedAtMs: number,
  log: readonly Stored[],
): boolean {
  if (to.kind === 'place') {
    return (
      to.place.partition === delivery.partition && comparePlaces(delivery, to.place) < (to.inclusive ? 0 : 1)
    );
  }
  if (to.kind === 'earliest' || storedAtMs >= askedAtMs) return false;
  if (to.kind !== 'time') return true;
  return log
    .filter((each) => each.partition === delivery.partition && each.index <= delivery.index)
    .every((each) => (each.publishTimeMs ?? Infinity) < to.timeMs);
}
