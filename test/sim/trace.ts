import type { Call } from '../support/memory/index.ts';

const MAX_VALUE_LENGTH = 700;

/** One line for a port call: its target, or with `outcome` all its arguments and its result. */
export function describeCall({ name, target, args }: Call, outcome?: [result: unknown]): string {
  if (outcome) return `${name} ${args.map(show).join(' ')} -> ${show(outcome[0])}`;
  const sortKey = (args[0] as { sk?: string } | undefined)?.sk;
  return `${name} ${target}${sortKey ? ` ${sortKey}` : ''}`;
}

function show(value: unknown): string {
  const text = JSON.stringify(value, (_, part: unknown) => {
    if (part instanceof Uint8Array) return `<${part.length} bytes>`;
    return part instanceof Set ? [...part] : part;
  });
  return (text ?? '-').replaceAll(/\\*"/g, '').slice(0, MAX_VALUE_LENGTH);
}
