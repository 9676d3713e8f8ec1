import type { Principal } from '../catalog/types.ts';
import type { Position } from '../log/types.ts';

export const SUBSCRIPTION_TYPES = ['Exclusive', 'Failover', 'Shared', 'Key_Shared'] as const;
export type SubscriptionType = (typeof SUBSCRIPTION_TYPES)[number];

export interface DeadLetterPolicy {
  readonly maxRedeliverCount: number;
  /** A full name. */
  readonly topic: string;
}

/** A consumer that is not a socket. The broker calls it, and it stays until it is detached. */
export interface SinkTarget {
  readonly kind: string;
  /** Whatever that kind needs to find its target: a cluster, a function. */
  readonly address: string;
  readonly maxBatchMessages: number;
  readonly maxBatchBytes: number;
  /** On each partition. */
  readonly maxBatchesInFlight: number;
  /** It starts a call and rings the answer, failures included, so an ack timeout is never a message's fault. */
  readonly answersLater?: boolean;
}

/** One consumer of a subscription. */
export interface Member {
  /** The connection's id, or a sink's own name. */
  readonly id: string;
  readonly name: string;
  readonly principal?: Principal;
  readonly address?: string;
  readonly joinedAtMs: number;
  /** 0 is the highest. */
  readonly priority: number;
  /** The most messages that it may hold unacknowledged, over all its cursors. Not used in pull mode. */
  readonly window: number;
  readonly pull?: boolean;
  /** It needs only the `read` action. */
  readonly reader?: boolean;
  readonly byPattern?: boolean;
  /** Set if it joined by a partition's own name. */
  readonly onlyPartition?: number;
  /** Set on a multi-topic socket: how many cursors the connection has on other topics. */
  readonly otherCursors?: number;
  readonly ackTimeoutMs?: number;
  readonly nackDelayMs: number;
  readonly nackBackoff?: { readonly multiplier: number; readonly maxDelayMs: number };
  readonly deadLetter?: DeadLetterPolicy;
  readonly strictKeyOrder?: boolean;
  /** Key_Shared: it takes the keys whose hash modulo 65536 lies in these inclusive ranges. */
  readonly keyHashRanges?: readonly (readonly [number, number])[];
  readonly allowOutOfOrderDelivery?: boolean;
  /** The member whose messages it takes over. */
  readonly replaces?: string;
  readonly readCompacted?: boolean;
  readonly heartbeatMs?: number;
  /** Which frames it gets: Pulsar's, the extension's, or those with official clients' entries left whole. */
  readonly frames: 'plain' | 'extension' | 'native';
  readonly includeTopic?: boolean;
  readonly cryptoFailureAction?: 'FAIL' | 'DISCARD' | 'CONSUME';
  readonly sink?: SinkTarget;
}

/** `lost` is a connection found gone with no word on how it ended. */
export type DepartureReason = 'closed' | 'crashed' | 'lost';

/** With what is needed to honour a nack that the departure overtook. */
export interface Departure extends Pick<Member, 'deadLetter' | 'nackDelayMs' | 'nackBackoff'> {
  readonly id: string;
  readonly reason: DepartureReason;
  readonly atMs: number;
}

/** Where a cursor starts in this epoch. Without a position it stands at the start mark. */
export interface Origin {
  readonly epoch: number;
  readonly position?: Position;
  /** After a seek by time: messages published before this are passed over until the first that is not. */
  readonly notBeforeMs?: number;
}

/** The one authority on a subscription's members and seeks. Changed only by compare-and-set on `version`. */
export interface Subscription {
  readonly topicId: string;
  /** The topic's full name. */
  readonly topic: string;
  readonly name: string;
  /** The incarnation: letters and digits. */
  readonly id: string;
  readonly version: number;
  readonly durable: boolean;
  readonly type: SubscriptionType;
  readonly members: readonly Member[];
  /** The latest few, so that each cursor learns how a member left. */
  readonly departures: readonly Departure[];
  /** By partition. A partition without one is in epoch 0, from the start mark. */
  readonly origins: Readonly<Record<number, Origin>>;
  /** Set while it exists on some partitions only, having been made by their own names. */
  readonly partitions?: readonly number[];
  /** When a member last joined or left. */
  readonly activeAtMs: number;
}

/** One cursor's figures. Counters run from the subscription's creation. */
export interface CursorStats {
  readonly partition: number;
  /** Unacknowledged messages, read or not. Indexes lost to voids count until the cursor passes them. */
  readonly backlog: number;
  readonly backlogBytes: number;
  /** Sent, and not yet acknowledged. */
  readonly unacked: number;
  /** Known to be waiting for their due time. */
  readonly delayed: number;
  readonly nextDueMs?: number;
  /** When the oldest unacknowledged message that is due was published or became due. */
  readonly oldestDueMs?: number;
  readonly readPosition: Position;
  /** Every index below this is acknowledged. */
  readonly firstUnacked: { readonly slot: number; readonly index: number };
  /** Runs of acknowledged indexes above `firstUnacked`. */
  readonly ackedRanges: number;
  readonly counters: Counters;
  /** Per second, over the last minute or two. */
  readonly rates: Traffic;
  readonly lastAckedMs?: number;
  readonly activeMemberId?: string;
  readonly members: readonly {
    readonly id: string;
    readonly unacked: number;
    readonly availablePermits: number;
    readonly sent: number;
  }[];
  /** Why dispatch has stopped, if it has: a bound, damage, or a sink's failure. In plain words. */
  readonly blocked?: string;
}

export interface Traffic {
  readonly sent: number;
  readonly sentBytes: number;
  readonly redelivered: number;
}

export interface Counters extends Traffic {
  readonly acked: number;
  readonly deadLettered: number;
  readonly expired: number;
  readonly evicted: number;
  readonly skipped: number;
}
