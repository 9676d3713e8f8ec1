import { GemingaError } from '../client/errors.ts';

/** Each has a socket to the broker. This is sixteen topics of the most partitions there can be. */
const MAX_MEMBERS = 4_096;

interface Member {
  open(): Promise<void>;
  /** Never rejects. */
  close(): Promise<void>;
}

/** A connection's producers, or its consumers, under the ids that the client gave them. */
export class Roster<T extends Member> {
  readonly #kind: string;
  readonly #members = new Map<bigint, T>();
  readonly #closing = new Map<bigint, Promise<unknown>>();

  constructor(kind: 'producers' | 'consumers') {
    this.#kind = kind;
  }

  get(id: bigint): T | undefined {
    return this.#members.get(id);
  }

  all(): T[] {
    return [...this.#members.values()];
  }

  /** A client connects again under the same id. Its old self goes first, or it would hold its own place. */
  async open(id: bigint, member: T): Promise<void> {
    const gone = this.close(id);
    if (this.#members.size + this.#closing.size >= MAX_MEMBERS) {
      throw new GemingaError('LimitExceeded', `A connection may have at most ${MAX_MEMBERS} ${this.#kind}.`);
    }
    this.#members.set(id, member);
    try {
      await gone;
      if (this.get(id) !== member)
        throw new GemingaError('Closed', 'It was closed while it was being created.');
      await member.open();
    } catch (error) {
      await (this.get(id) === member ? this.close(id) : member.close());
      throw error;
    }
  }

  /** An unknown id is closed already. */
  async close(id: bigint): Promise<void> {
    const member = this.get(id);
    this.#members.delete(id);
    if (member) {
      const closing = Promise.all([this.#closing.get(id), member.close()]).finally(() => {
        if (this.#closing.get(id) === closing) this.#closing.delete(id);
      });
      this.#closing.set(id, closing);
    }
    await this.#closing.get(id);
  }

  async closeAll(): Promise<void> {
    await Promise.all([...this.#members.keys(), ...this.#closing.keys()].map((id) => this.close(id)));
  }
}
