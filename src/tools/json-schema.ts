// Reads what a JSON Schema allows, without validating.
import { isRecord } from '../core/check.js';

export type JsonSchema = Record<string, unknown>;

/** The target of a reference within the same schema. */
export function followRef(root: JsonSchema, ref: unknown): unknown {
  if (typeof ref !== 'string' || !/^#(\/|$)/.test(ref)) return undefined;
  const keys = ref.split('/').map((key) => key.replaceAll('~1', '/').replaceAll('~0', '~'));
  return keys.slice(1).reduce<unknown>((at, key) => (at as JsonSchema | undefined)?.[key], root);
}

/** These schemas, and all that they refer to or are combined from. */
export function expand(schemas: unknown[], root: JsonSchema): JsonSchema[] {
  const found = new Set(schemas.filter(isRecord));
  for (const schema of found) for (const part of partsOf(schema, root)) if (isRecord(part)) found.add(part);
  return [...found];
}

function partsOf({ $ref, anyOf, oneOf, allOf }: JsonSchema, root: JsonSchema): unknown[] {
  if (!($ref ?? anyOf ?? oneOf ?? allOf)) return [];
  return [followRef(root, $ref), anyOf, oneOf, allOf].flat().filter((part) => part !== undefined);
}

function typeOf(value: unknown): string {
  return value === null ? 'null' : Array.isArray(value) ? 'array' : typeof value;
}

/** Whether some one of the expanded schemas may take a value of this one's type. In doubt, it may. */
export function takesTypeOf(value: unknown, expanded: JsonSchema[], root: JsonSchema): boolean {
  const names = Number.isInteger(value) ? ['integer', 'number'] : [typeOf(value)];
  return expanded.some((schema) => {
    const listed = 'const' in schema ? [schema.const] : schema.enum;
    if (value === null && schema.nullable) return true;
    if (schema.type) return [schema.type].flat().some((type) => names.includes(type as string));
    if (Array.isArray(listed)) return listed.some((member) => typeOf(member) === typeOf(value));
    return partsOf(schema, root).length === 0;
  });
}
