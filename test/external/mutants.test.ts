import { expect, test } from 'vitest';
import { runSimulator } from '../sim/command.ts';
import { MUTANTS } from '../sim/mutants/table.ts';

test('the simulator catches the removal of each rule', { timeout: 1_800_000 }, async () => {
  const { status, output } = await runSimulator('--mutants');
  expect(output).toContain(`\n${MUTANTS.length} of ${MUTANTS.length} mutants caught\n`);
  expect(status).toBe(0);
});
