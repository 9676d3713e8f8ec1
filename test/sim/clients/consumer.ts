import { placeText } from '../check/logs.ts';
import type { Answer, Connection, Move, Received, Subscribed } from '../history.ts';
import type { Simulation } from '../simulation.ts';
import { extensionProtocol, plainProtocol, type Arrival, type Outcome, type Protocol } from './frames.ts';
import { Line, type Query } from './line.ts';
import type { Topic } from './topic.ts';

const HEARTBEAT_SECONDS = 15;
const MAX_RETRY_MS = 60_000;

export interface ConsumerPlan {
  readonly extension: boolean;
  readonly window: number;
  readonly nackDelayMs: number;
  /** The longest that it takes over a message. */
  readonly thinkMs: number;
  readonly pull?: boolean;
  readonly cumulative?: boolean;
  /** With `cumulative`, it acks only the last message of a frame. */
  readonly frugal?: boolean;
  readonly ackTimeoutMs?: number;
  readonly heartbeats?: boolean;
  readonly priority?: number;
  /** Chances for each message, while the storm lasts. It ignores a message only with an ack timeout. */
  readonly nacks?: number;
  readonly ignores?: number;
  readonly leaves?: number;
  /** What a message always does to it, storm or not. */
  readonly poison?: (name: string) => 'nack' | 'crash' | undefined;
}

/** Where a consumer connects, and the record that it adds to. */
export interface Source {
  readonly topic: Topic;
  readonly record: Subscribed;
  readonly path: string;
  readonly query: Query;
}

interface Link {
  readonly line: Line;
  readonly protocol: Protocol;
  readonly connection: Connection;
  readonly received: Received[];
}

/** One application. It reconnects until it is stopped; a reader has only one connection. */
export class Consumer {
  readonly plan: ConsumerPlan;
  readonly label: string;
  readonly #sim: Simulation;
  readonly #source: Source;

  readonly #cursors = new Map<number, string>();
  #link?: Link;
  #stopped = false;
  /** Resolves once it has no connection and will make no other. */
  readonly ended: Promise<void>;

  constructor(sim: Simulation, source: Source, plan: ConsumerPlan) {
    this.plan = plan;
    this.#sim = sim;
    this.#source = source;
    this.label = sim.nameFor(`${source.record.label}.c`);
    this.ended = this.#run();
    sim.spawn(this.ended);
    // A plain client cannot know that its ack was lost. It is told here, and starts afresh.
    sim.whenCalm(() => {
      if (!plan.extension && this.#link?.line.open && sim.hurt.has(this.#link.line.socket.id))
        this.leave(1000);
    });
  }

  get connected(): boolean {
    return this.#link?.line.open ?? false;
  }

  stop(): void {
    this.#stopped = true;
    this.leave(1000);
  }

  leave(code: 1000 | 1006): void {
    if (!this.#link?.line.open) return;
    const { line, connection } = this.#link;
    const told = line.close(code);
    connection.end = { atMs: this.#sim.now(), clean: told && code === 1000 };
  }

  seek(move: Move, timeoutMs: number): Promise<boolean> {
    return this.#link?.protocol.seek?.(move, timeoutMs) ?? Promise.resolve(false);
  }

  async #run(): Promise<void> {
    const sim = this.#sim;
    const { record } = this.#source;
    for (let refusals = 0; !this.#stopped && sim.violations.length === 0;) {
      const link = await this.#connect();
      if (link) {
        refusals = 0;
        await this.#serve(link);
      }
      if (record.type === 'Reader') return;
      await sim.sleep(Math.min(MAX_RETRY_MS, sim.dice.spread(5, 1500) * 2 ** refusals++));
    }
  }

  async #connect(): Promise<Link | undefined> {
    const sim = this.#sim;
    const { plan } = this;
    const { topic, record, path } = this.#source;
    const query: Query = {
      ...this.#source.query,
      extension: plan.extension && 1,
      receiverQueueSize: plan.window,
      pullMode: plan.pull,
      heartbeatSeconds: plan.heartbeats && HEARTBEAT_SECONDS,
      ...(record.type !== 'Reader' && {
        consumerName: this.label,
        priorityLevel: plan.priority,
        ackTimeoutMillis: plan.ackTimeoutMs,
        negativeAckRedeliveryDelay: plan.nackDelayMs,
        replaces: plan.extension && sim.dice.chance(0.5) && this.#link?.line.socket.id,
      }),
    };
    const askedAtMs = sim.now();
    const excuses = (): number[] =>
      sim.history.logs.get(topic.log)?.deletion ? [404, 409, 503] : record.type === 'Exclusive' ? [409] : [];
    const line = await Line.dial(sim, topic.world, this.label, path, query, excuses);
    if (!line) return undefined;

    const connection: Connection = {
      label: this.label,
      numbered: plan.extension,
      window: plan.window,
      ackTimeoutMs: plan.ackTimeoutMs,
      nackDelayMs: plan.nackDelayMs,
      heartbeats: plan.heartbeats ?? false,
      askedAtMs,
      openedAtMs: sim.now(),
      permits: plan.pull ? [] : undefined,
    };
    record.connections.push(connection);
    record.moves[0]!.doneAtMs ??= sim.now();
    if (plan.extension && sim.weather.overtaking) line.socket.reorderMs = 60;
    const protocol = plan.extension
      ? extensionProtocol(
          line,
          topic,
          this.#cursors,
          () => (sim.history.uncertainPosts ||= sim.history.faulty),
        )
      : plainProtocol(line, topic);
    return (this.#link = { line, protocol, connection, received: [] });
  }

  #serve(link: Link): Promise<void> {
    const sim = this.#sim;
    const { line, connection } = link;
    return new Promise((resolve) => {
      line.onClose = () => {
        connection.end = { atMs: sim.now(), clean: false };
        resolve();
      };
      line.onFrame = (frame) => {
        if (frame.type === 'closing' || frame.errorMsg)
          sim.note(this.label, `is told ${JSON.stringify(frame)}`);
        const deliveries = link.protocol.read(frame).map((arrival) => this.#receive(link, arrival));
        const frugal = this.plan.frugal && this.plan.cumulative;
        for (const [at, delivery] of deliveries.entries()) {
          if (frugal && delivery.index < (deliveries[at + 1]?.index ?? -1)) continue;
          sim.world.timeline.after(
            sim.dice.spread(1, this.plan.thinkMs),
            () => line.open && this.#handle(link, delivery),
          );
        }
      };
      if (this.#stopped) this.leave(1000);
      if (this.plan.pull) this.#permit(link, this.plan.window);
      if (this.plan.heartbeats) sim.spawn(this.#beat(line));
    });
  }

  async #beat(line: Line): Promise<void> {
    while (line.open) {
      await this.#sim.sleep(HEARTBEAT_SECONDS * 1000);
      line.send({ type: 'heartbeat' });
    }
  }

  #permit({ connection, protocol, line }: Link, more: number): void {
    const total = (connection.permits!.at(-1)?.total ?? 0) + more;
    connection.permits!.push({ atMs: this.#sim.now(), total });
    this.#sim.note(this.label, `permits ${total} in all`);
    this.#sim.spawn(this.#insist(() => (line.open ? protocol.permit(more, total) : undefined)));
  }

  #receive(link: Link, arrival: Arrival): Received {
    const sim = this.#sim;
    const name = arrival.payload.split(' ', 1)[0]!;
    const delivery: Received = {
      ...arrival,
      name,
      atMs: sim.now(),
      connection: link.connection,
      answers: [],
    };
    this.#source.record.received.push(delivery);
    link.received.push(delivery);
    const { redeliveryCount: count, epoch } = delivery;
    sim.note(
      this.label,
      `gets ${name} at ${placeText(delivery)}${count ? `, count ${count}` : ''}${epoch ? `, epoch ${epoch}` : ''}`,
    );
    return delivery;
  }

  #handle(link: Link, delivery: Received): void {
    const { dice, stormy } = this.#sim;
    const { nacks = 0, ignores = 0, leaves = 0, pull, window, cumulative, ackTimeoutMs } = this.plan;
    const poison = this.plan.poison?.(delivery.name);
    if (poison === 'crash') return this.leave(1006);
    if (poison === 'nack' || (stormy && dice.chance(nacks))) this.#nack(link, delivery);
    else if (!(stormy && ackTimeoutMs && dice.chance(ignores)))
      this.#ack(link, delivery, cumulative ?? false);
    const unused = (link.connection.permits?.at(-1)?.total ?? 0) - link.received.length;
    if (pull && unused <= 0) this.#permit(link, dice.int(1, window));
    if (stormy && dice.chance(leaves)) this.#misbehave(link);
  }

  #misbehave({ line }: Link): void {
    const sim = this.#sim;
    if (!sim.weather.lostDisconnects || sim.dice.chance(0.7)) return this.leave(sim.dice.pick([1000, 1006]));
    line.vanish();
    // Stands for the gateway's idle limit, without the ten minutes.
    if (!this.plan.heartbeats)
      sim.world.timeline.after(sim.dice.spread(2000, 60_000), () => line.socket.end(1006));
  }

  #ack(link: Link, delivery: Received, cumulative: boolean): void {
    const answer: Answer = { kind: 'ack', atMs: this.#sim.now() };
    // It covers whatever is lower in the log and came before it, unless another connection nacked that last.
    const { received } = this.#source.record;
    const before = cumulative ? received.slice(0, received.indexOf(delivery)) : [];
    const sameEpoch = ({ epoch = delivery.epoch }: Received): boolean => epoch === (delivery.epoch ?? epoch);
    const isLeftOut = ({ name }: Received): boolean => {
      const { connection, answers } = before.findLast((each) => each.name === name)!;
      return connection !== link.connection && answers.some(({ kind }) => kind === 'nack');
    };
    for (const each of before.filter((each) => !isLeftOut(each))) {
      if (each.partition === delivery.partition && sameEpoch(each) && each.index < delivery.index) {
        each.answers.push({ ...answer });
      }
    }
    delivery.answers.push(answer);
    this.#sim.note(this.label, `acks ${cumulative ? 'up to ' : ''}${delivery.name}`);
    // An ack may be resent on a later connection, but a cumulative one speaks of its own connection's past.
    const send = (): Promise<Outcome> | undefined =>
      this.#stopped || (!link.line.open && (cumulative || this.#source.record.type === 'Reader'))
        ? undefined
        : this.#link!.protocol.ack(delivery, cumulative);
    this.#sim.spawn(this.#insist(send, answer));
  }

  #nack({ line, protocol }: Link, delivery: Received): void {
    const answer: Answer = { kind: 'nack', atMs: this.#sim.now() };
    delivery.answers.push(answer);
    this.#sim.note(this.label, `nacks ${delivery.name}`);
    this.#sim.spawn(this.#insist(() => (line.open ? protocol.nack(delivery) : undefined), answer));
  }

  async #insist(send: () => Promise<Outcome> | undefined, answer?: Answer): Promise<void> {
    for (let tries = 1; tries < 20; tries++) {
      const outcome = await send();
      if (outcome === 'confirmed' && answer) answer.confirmedAtMs = this.#sim.now();
      if (outcome !== 'failed') return;
      await this.#sim.sleep(200 * tries ** 2);
    }
  }
}
