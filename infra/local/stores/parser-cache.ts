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

/** Makes copies of a tree with other values in the same places. Undefined if one tree can serve all. */
function builderOf(node: unknown, placeholders: ReadonlyMap<unknown, string>): Builder | undefined {
  const placeholder = placeholders.get(node);
  if (placeholder !== undefined) return (values) => values[placeholder];
  if (typeof node !== 'object' || node === null) return undefined;
  const parts = Object.entries(node).flatMap(([key, part]) => {
    const build = builderOf(part, placeholders);
    return build ? [{ key, build }] : [];
  });
  // dynalite overwrites the `val` of each SET action. It also turns `:v < key` round, but that holds a value.
  if (parts.length === 0 && !('val' in node)) return undefined;
  const pattern = Array.isArray(node) ? [...node] : { ...node };
  return (values) => {
    const copy = Array.isArray(pattern) ? [...pattern] : { ...pattern };
    for (const { key, build } of parts) (copy as Record<string, unknown>)[key] = build(values);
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
    let key = JSON.stringify([expression, attrNames]);
    for (const name in attrVals) for (const type in attrVals[name]) key += name + type;
    const known = cache.get(key);
    if (known === undefined) {
      const tree = parse(expression, options);
      const placeholders = new Map(Object.entries(attrVals).map(([name, value]) => [value, name]));
      const build = builderOf(tree, placeholders) ?? ((): unknown => tree);
      cache.set(key, { build, used: expression.match(/[#:]\w+/g) ?? [] });
      return tree;
    }
    for (const name of known.used) delete (name.startsWith('#') ? unusedAttrNames : unusedAttrVals)[name];
    return known.build(attrVals);
  };
}
