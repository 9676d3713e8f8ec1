import type { Command } from 'commander';
import { register as schemas } from './schemas.ts';

/** In the order of the help page. */
export const COMMANDS: readonly ((program: Command) => void)[] = [schemas];
