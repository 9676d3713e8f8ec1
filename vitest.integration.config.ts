import { defineConfig } from 'vitest/config';
import { COMMON } from './vitest.config.ts';

/** The black-box suite, against GEMINGA_URL with GEMINGA_TOKEN. */
export default defineConfig({
  test: { ...COMMON, include: ['test/blackbox/**/*.test.ts'], maxWorkers: 2 },
});
