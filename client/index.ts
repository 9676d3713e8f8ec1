/** `geminga/client`. Whatever is exported here keeps working in later releases. */
export { Client, type ClientOptions } from './client.ts';
export { GemingaError, type GemingaErrorCode } from './errors.ts';
export type { Admin, TopicStats } from './admin.ts';
export type { Consumer, ConsumerMessage, ConsumerOptions, SubscriptionType } from './consumer.ts';
export type { Token } from './endpoint.ts';
export type { ConnectionEvent } from './link.ts';
export type { Message } from './message.ts';
export type { Position } from './options.ts';
export type { Producer, ProducerOptions, Receipt, SendOptions } from './producer.ts';
export type { Reader, ReaderOptions } from './reader.ts';
export type { Schema } from './schema.ts';
export type { ReceiveOptions } from './subscriber.ts';
export type { Watcher, WatcherOptions } from './watcher.ts';
