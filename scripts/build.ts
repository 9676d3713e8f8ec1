import { parseArgs } from 'node:util';
import { buildPackage, isStale } from './build/package.ts';
import { ROOT } from './build/root.ts';

const { values } = parseArgs({ options: { 'if-stale': { type: 'boolean' } } });

if (!values['if-stale'] || (await isStale(ROOT))) {
  const startedMs = Date.now();
  await buildPackage(ROOT);
  // Not stdout: `npm pack --json` runs this, and its caller parses that.
  console.error(`Built dist/ in ${((Date.now() - startedMs) / 1000).toFixed(1)} s`);
}
