/** dynalite parses every expression anew, a tenth of the broker's time, though the broker has only a few. */
import { LRUCache } from 'lru-cache';

type Values = Readonly<Record<string, object>>;
type Builder = (values: Values) => unknown;

interface ParseContext {
  readonly attrNames?: Readonly<Record<string, string>>;
  readonly attrVals?: Values;
  /** The parser deletes from these each placeholder that it meets. */
  readonly unusedAttrNames: Record<string, boolean>;
  readonly unusedAttrVals: Record<string, boolean>;
}

export interface Parser {
  /** A tree that holds the request's own value objects, or the text of an error. */
  parse: (expression: string, options: { context: ParseContext }) => unknown;
}

const MAX_CACHED_EXPRESSIONS = 1_000;

/** Makes fresh copies of a tree, with other values in the same places. */
function builderOf(node: unknown, placeholders: ReadonlyMap<unknown, string>): Builder {
  const placeholder = placeholders.get(node);
  if (placeholder !== undefined) return (values) => values[placeholder];
  if (typeof node !== 'object' || node === null) return () => node;
  const parts = Object.entries(node).map(([key, part]) => [key, builderOf(part, placeholders)] as const);
  if (Array.isArray(node)) return (values) => parts.map(([, build]) => build(values));
  return (values) => {
    const copy = Object.create(null) as Record<string, unknown>;
    for (const [key, build] of parts) copy[key] = build(values);
    return copy;
  };
}

export function cacheParses(parser: Parser): void {
  const { parse } = parser;
  const cache = new LRUCache<string, { build: Builder; used: string[] }>({ max: MAX_CACHED_EXPRESSIONS });
  parser.parse = (expression, options) => {
    // The one place where the parser looks at values, and not only at their types.
    if (/between/i.test(expression)) return parse(expression, options);
    const { attrNames, attrVals = {}, unusedAttrNames, unusedAttrVals } = options.context;
    const values = Object.entries(attrVals);
    const key = JSON.stringify([
      expression,
      attrNames,
      values.map(([name, value]) => name + Object.keys(value).join()),
    ]);
    const known = cache.get(key);
    if (known === undefined) {
      const tree = parse(expression, options);
      const build = builderOf(tree, new Map(values.map(([name, value]) => [value, name])));
      cache.set(key, { build, used: expression.match(/[#:]\w+/g) ?? [] });
      return tree;
    }
    for (const name of known.used) delete (name.startsWith('#') ? unusedAttrNames : unusedAttrVals)[name];
    return known.build(attrVals);
  };
}
