/** What the clients did and saw. It is all that the checker knows. Times are the world's own. */

export interface Content {
  readonly payload: string;
  readonly key?: string;
  readonly properties: Readonly<Record<string, string>>;
}

/** A message's place in one topic of one cluster. */
export interface Place {
  /** 0 on a topic without partitions. */
  readonly partition: number;
  readonly index: number;
  readonly ledgerId: number;
}

export interface Sent extends Content {
  /** Unique, and the start of the payload. */
  readonly name: string;
  /** `cluster/topic` */
  readonly log: string;
  /** The other logs that must get a copy. */
  readonly copiesTo: readonly string[];
  readonly producer: string;
  /** Set if the producer was promised that its messages keep this order on a partition. */
  readonly sequence?: number;
  readonly sentAtMs: number;
  readonly dueAtMs?: number;
  /** A duplicate's receipt may name no place. */
  readonly receipts: { readonly atMs: number; readonly place?: Place }[];
}

export interface Answer {
  readonly kind: 'ack' | 'nack';
  readonly atMs: number;
  confirmedAtMs?: number;
}

export interface Received extends Content, Place {
  readonly name: string;
  readonly atMs: number;
  readonly connection: Connection;
  /** Plain frames have none. */
  readonly epoch?: number;
  readonly publishTimeMs: number;
  readonly redeliveryCount: number;
  readonly replicatedFrom?: string;
  readonly answers: Answer[];
}

/** One socket, or whatever else a subscription hands messages to. */
export interface Connection {
  readonly label: string;
  /** Its deliveries are numbered, so the client has dropped repeated frames. */
  readonly numbered: boolean;
  readonly window: number;
  readonly ackTimeoutMs?: number;
  readonly nackDelayMs: number;
  readonly heartbeats: boolean;
  readonly askedAtMs: number;
  readonly openedAtMs: number;
  /** In pull mode, the running total. */
  readonly permits?: { readonly atMs: number; readonly total: number }[];
  end?: { readonly atMs: number; readonly clean: boolean };
}

export type Target =
  | { readonly kind: 'earliest' | 'latest' }
  | { readonly kind: 'time'; readonly timeMs: number }
  | { readonly kind: 'place'; readonly place: Place; readonly inclusive: boolean };

/** A request took effect, perhaps more than once, between these times. */
export interface Period {
  readonly askedAtMs: number;
  doneAtMs?: number;
}

/** A subscription's creation, or a seek. */
export interface Move extends Period {
  readonly to: Target;
  /** What the reply said, if it said. */
  trimmed?: boolean;
  epochs?: ReadonlyMap<number, number>;
}

export interface Subscribed {
  readonly label: string;
  readonly log: string;
  readonly type: 'Exclusive' | 'Failover' | 'Shared' | 'Key_Shared' | 'Reader';
  readonly strictKeyOrder?: boolean;
  readonly deadLetters?: { readonly log: string; readonly maxRedeliverCount: number };
  /** The first is its creation. */
  readonly moves: Move[];
  readonly connections: Connection[];
  /** In order of arrival. */
  readonly received: Received[];
  /** Its clients gave up, or it was deleted: it is owed nothing past what it got. */
  abandoned?: boolean;
}

export interface LogFacts {
  /** Retention lets acknowledged messages go. */
  trims?: boolean;
  readonly termination?: Period;
  /** Its name may have been used again. */
  readonly deletion?: Period;
}

export class History {
  readonly messages = new Map<string, Sent>();
  readonly subscriptions: Subscribed[] = [];
  readonly logs = new Map<string, LogFacts>();
  /** Whether any fault was allowed. Without, the checker asks for more. */
  faulty = false;
  /** A post that the broker saw fail may have arrived. */
  uncertainPosts = false;
  clockSkewMs = 0;
}

export interface Violation {
  /** The promise that was broken, in a word or two. */
  readonly promise: string;
  readonly detail: string;
}
