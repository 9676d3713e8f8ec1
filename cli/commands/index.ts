import type { Command } from 'commander';

/** In the order of the help page. */
export const COMMANDS: readonly ((program: Command) => void)[] = [];
