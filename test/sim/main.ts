import { InvalidArgumentError, program } from 'commander';
import { buildSimulator } from './build.ts';
import type { Outcome } from './simulate.ts';

const MAX_VIOLATIONS_SHOWN = 10;

interface Options {
  readonly seeds: number;
  readonly from: number;
  readonly seed?: number;
  readonly workload?: string;
  readonly trace?: boolean;
  readonly keepGoing?: boolean;
}

const options = program
  .name('npm run sim --')
  .description('Runs the broker under faults in virtual time, and checks what its clients saw.')
  .option('--seeds <count>', 'how many seeds to run', wholeNumber, 300)
  .option('--from <seed>', 'the first of them', wholeNumber, 1)
  .option('--seed <seed>', 'replay one seed and print its history', wholeNumber)
  .option('--workload <name>', 'use this workload for every seed')
  .option('--trace', 'put every port call in the history')
  .option('--keep-going', 'list every failing seed, without histories')
  .parse()
  .opts<Options>();

process.exitCode = (await runSeeds(options)) ? 0 : 1;

async function runSeeds({ seeds, from, seed: only, keepGoing, ...rest }: Options): Promise<boolean> {
  const simulate = await buildSimulator();
  const [first, count] = only === undefined ? [from, seeds] : [only, 1];
  const startMs = performance.now();
  const totals = { failed: 0, messages: 0, faults: 0, calls: 0 };
  for (let seed = first; seed < first + count; seed++) {
    const outcome = await simulate(seed, rest);
    const [violation] = outcome.violations;
    for (const name of ['messages', 'faults', 'calls'] as const) totals[name] += outcome[name];
    if (only !== undefined || (violation && !keepGoing)) console.log(outcome.lines.join('\n'));
    if (!violation) continue;
    totals.failed++;
    if (!keepGoing) return report(outcome);
    console.log(`${replayOf(outcome)}  ${violation.promise}: ${violation.detail.split('\n', 2).join(' ')}`);
  }
  const seconds = ((performance.now() - startMs) / 1000).toFixed(1);
  const { failed, messages, faults, calls } = totals;
  console.log(
    `${count} seeds, ${failed} failed: ${messages} messages, ${calls} calls, ${faults} faults, ${seconds} s`,
  );
  return failed === 0;
}

function report(outcome: Outcome): false {
  console.log(`\nSeed ${outcome.seed} failed.`);
  for (const { promise, detail } of outcome.violations.slice(0, MAX_VIOLATIONS_SHOWN))
    console.log(`  ${promise}: ${detail}`);
  console.log(`Replay it with: npm run sim -- ${replayOf(outcome)} --trace`);
  return false;
}

function replayOf({ seed, workload }: Outcome): string {
  return `--seed ${seed} --workload ${workload}`;
}

function wholeNumber(text: string): number {
  if (!/^\d{1,9}$/.test(text))
    throw new InvalidArgumentError('It must be a whole number of at most 9 digits.');
  return Number(text);
}
