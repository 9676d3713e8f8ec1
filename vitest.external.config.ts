import { defineConfig } from 'vitest/config';
import { COMMON } from './vitest.config.ts';

/** Tests that need the programs that `.ci/install` provides. */
export default defineConfig({
  test: {
    ...COMMON,
    include: ['test/external/**/*.test.ts'],
    testTimeout: 600_000,
    hookTimeout: 600_000,
    maxWorkers: 2,
  },
});
