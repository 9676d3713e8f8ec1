import type { Spec } from './define.ts';
import type { Level } from './levels.ts';
import { LIMIT_POLICIES } from './limit-policies.ts';
import { policyCommands, type Policy } from './policy.ts';
import { SCHEMA_POLICIES } from './schema-policies.ts';
import { backlogQuotaCommands, STORAGE_POLICIES } from './storage-policies.ts';

export const POLICIES: readonly Policy[] = [...STORAGE_POLICIES, ...LIMIT_POLICIES, ...SCHEMA_POLICIES];

export function allPolicyCommands(level: Level): Spec[] {
  const commands = [
    ...POLICIES.flatMap((each) => policyCommands(level, each)),
    ...backlogQuotaCommands(level),
  ];
  return commands.map((command) => ({ ...command, heading: 'Policies:' }));
}
