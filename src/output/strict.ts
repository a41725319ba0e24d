// A schema as the providers' strict JSON modes take it. They all take this much, and the answer is checked against the whole.
import { isRecord } from '../core/check.js';
import { memoize } from '../models/memo.js';

type JsonSchema = Record<string, unknown>;

/** These only narrow a value or describe it, so leaving them out excludes no valid answer. */
const LEFT_OUT =
  /^(m(in|ax)(imum|Length|Items)|exclusiveM(in|ax)imum|multipleOf|pattern|format|uniqueItems|default|examples|title|deprecated|readOnly|\$comment|\$id|id)$/;
const KEPT = /^(type|enum|const|description|required|\$ref)$/;

/** Throws for what a strict mode cannot say, such as an optional property or an object with free keys. */
function convert(schema: unknown): JsonSchema {
  if (!isRecord(schema) || !(schema.type ?? schema.anyOf ?? schema.oneOf ?? schema.$ref)) throw new Error('any value');
  const strict: JsonSchema = {};
  for (const [keyword, value] of Object.entries(schema)) {
    if (KEPT.test(keyword)) strict[keyword] = value;
    else if (keyword === 'items') strict.items = convert(value);
    else if (keyword === 'anyOf' || keyword === 'oneOf') strict.anyOf = (value as unknown[]).map(convert);
    else if (keyword === 'properties' || keyword === '$defs')
      strict[keyword] = Object.fromEntries(
        Object.entries(value as object).map(([name, each]) => [name, convert(each)]),
      );
    else if (!LEFT_OUT.test(keyword) && !(keyword === 'additionalProperties' && value === false))
      throw new Error(keyword);
  }
  const types = [schema.type].flat();
  if (types.includes('array') && !strict.items) throw new Error('any items');
  if (!types.includes('object')) return strict;
  const names = Object.keys(strict.properties ?? {});
  const required = [schema.required].flat();
  if (names.length === 0 || names.length !== required.length || !names.every((name) => required.includes(name)))
    throw new Error('optional');
  return { ...strict, additionalProperties: false };
}

/** Returns `undefined` for a schema that has no such form. */
export const strictFormOf = memoize((schema: JsonSchema): JsonSchema | undefined => {
  try {
    return schema.type === 'object' ? convert(schema) : undefined;
  } catch {
    return undefined;
  }
});
