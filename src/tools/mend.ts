// Reads JSON from a model as its schema says that it was meant. A value of a type that the schema takes is never changed.
import { isRecord } from '../core/check.js';
import { excessOf } from '../core/json.js';
import { parseJson } from '../core/text.js';
import { expand, type JsonSchema, takesTypeOf } from './json-schema.js';

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.]*(?:[eE][+-]?\d+)?/g;

/** What is wrong, if valid JSON text holds a number that parsing would turn into another. */
export function roundedNumberIn(json: string): string | undefined {
  if (!/\d{16}|\d[eE]/.test(json)) return undefined;
  for (const [token] of json.matchAll(STRING_OR_NUMBER)) {
    const size = Math.abs(Number(token));
    if (!(size > Number.MAX_SAFE_INTEGER)) continue;
    // A long run of digits may have been rounded by the server already. A short one with an exponent is a magnitude.
    const isMagnitude = size !== Infinity && /^-?[\d.]{1,16}[eE]/.test(token);
    if (!isMagnitude) return `the number ${token.slice(0, 40)} is too large to be read exactly: write it as a string`;
  }
  return undefined;
}

/** Most arguments are flat and right, and these need no closer look. */
function isAsDeclared(value: unknown, schema: JsonSchema | undefined): boolean {
  return typeof value === 'string' ? schema?.type === 'string' : value !== null && typeof value !== 'object';
}

/** Drops `null` for an optional property, and parses a string that encodes an array, an object, a number or a boolean. */
export function mend(value: unknown, root: JsonSchema, schemas: unknown[] = [root]): unknown {
  const isPlain =
    typeof value === 'string' ? schemas.some((schema) => Object(schema).type === 'string') : Object(value) !== value;
  if (isPlain) return value;
  const expanded = expand(schemas, root);
  if (expanded.length === 0) return value;
  if (typeof value === 'string' && !takesTypeOf(value, expanded, root)) {
    const meant = excessOf(value) ? undefined : parseJson(value);
    const fits = meant !== undefined && takesTypeOf(meant, expanded, root) && !roundedNumberIn(value);
    return fits ? mend(meant, root, schemas) : value;
  }
  if (Array.isArray(value)) {
    const schemasAt = (index: number) =>
      expanded.map(({ prefixItems, items }) => {
        const tuple = [prefixItems, items].find(Array.isArray);
        return tuple?.[index] ?? items;
      });
    return value.map((entry, index) => mend(entry, root, schemasAt(index)));
  }
  if (!isRecord(value)) return value;

  const { properties: only = {} } = expanded.length === 1 ? (expanded[0] as JsonSchema) : {};
  if (Object.entries(value).every(([name, entry]) => isAsDeclared(entry, Object(only)[name]))) return value;
  const entries = Object.entries(value).flatMap(([name, entry]) => {
    const declaring = expanded.filter(({ properties }) => isRecord(properties) && Object.hasOwn(properties, name));
    const own = declaring.map(({ properties }) => (properties as JsonSchema)[name]);
    // A pattern may cover the name, so beside one the value may be anything.
    const others = expanded
      .filter((schema) => !declaring.includes(schema))
      .map(({ patternProperties, additionalProperties }) => (patternProperties ? {} : additionalProperties));
    const mended = mend(entry, root, [...own, ...others]);
    const optional = declaring.some(({ required }) => !(Array.isArray(required) && required.includes(name)));
    const absent = mended === null && optional && !own.includes(true) && !takesTypeOf(null, expand(own, root), root);
    return absent ? [] : [[name, mended]];
  });
  return Object.fromEntries(entries);
}
