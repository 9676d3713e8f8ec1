export { Dice } from './dice.ts';
export { Refused } from './gateway.ts';
export { Crashed } from './invocation.ts';
export type { MemorySocket } from './socket.ts';
export type * from './types.ts';
export type { Usage } from './usage.ts';
export { createWorld, type World } from './world.ts';
