// Rewrites a tool's JSON Schema into a form that every provider takes. Arguments are still checked against the original.
import { isRecord } from '../core/check.js';
import { followRef, type JsonSchema } from './json-schema.js';

const SUBSCHEMAS = [
  'items',
  'prefixItems',
  'additionalProperties',
  'anyOf',
  'oneOf',
  'allOf',
  'not',
  'if',
  'then',
  'else',
];
const SCHEMA_MAPS = ['properties', 'patternProperties', '$defs', 'definitions'];

export function portable(schema: JsonSchema): JsonSchema {
  // Providers insist on both keys, which a union or an empty schema lacks.
  return { type: 'object', properties: {}, ...(withModernArrays(flatten(schema, schema, [])) as JsonSchema) };
}

/** OpenAI and Anthropic refuse a union at the top, so its branches become one object with all of their properties. */
function flatten(schema: JsonSchema, root: JsonSchema, within: unknown[]): JsonSchema {
  const { anyOf, oneOf, allOf, $ref, not: _not, enum: _enum, const: _const, ...own } = schema;
  const branchesOf = (list: unknown) =>
    [list ?? []]
      .flat()
      .filter((branch): branch is JsonSchema => isRecord(branch) && !within.includes(branch))
      .map((branch) => flatten(branch, root, [...within, schema]));
  const musts = [...branchesOf(allOf), ...branchesOf(followRef(root, $ref))];
  const choices = [...branchesOf(anyOf), ...branchesOf(oneOf)];
  if (musts.length + choices.length === 0) return own;

  const variants = new Map<string, Map<string, unknown>>();
  for (const [name, property] of [own, ...musts, ...choices].flatMap(propertiesOf)) {
    variants.set(name, (variants.get(name) ?? new Map()).set(JSON.stringify(property), property));
  }
  const properties = [...variants].map(([name, forms]) => {
    const list = [...forms.values()];
    return [name, list.length > 1 ? { anyOf: list } : list[0]];
  });
  const always = choices.flatMap(requiredOf).filter((name) => choices.every((each) => requiredOf(each).includes(name)));
  const required = [...new Set([own, ...musts].flatMap(requiredOf).concat(always))];
  const hint = choices.length > 1 && `Give the fields of one of these forms: ${choices.map(formOf).join(' or ')}.`;
  const description = [own.description, hint].filter(Boolean).join(' ');
  return {
    ...own,
    properties: Object.fromEntries(properties),
    ...(required.length > 0 && { required }),
    ...(description && { description }),
  };
}

const propertiesOf = ({ properties }: JsonSchema) => Object.entries(isRecord(properties) ? properties : {});
const requiredOf = ({ required }: JsonSchema): string[] => (Array.isArray(required) ? required : []);

/** Such as `{ kind: "city", name, country? }`. */
function formOf(branch: JsonSchema): string {
  const fields = new Map(requiredOf(branch).map((name) => [name, name]));
  for (const [name, property] of propertiesOf(branch)) {
    const tag = isRecord(property) && 'const' in property ? `: ${JSON.stringify(property.const)}` : '';
    fields.set(name, `${name}${fields.has(name) ? '' : '?'}${tag}`);
  }
  return `{ ${[...fields.values()].join(', ')} }`;
}

/** Draft-07 tuples become `prefixItems`, and each array gets the `items` that OpenAI requires. */
function withModernArrays(schema: unknown): unknown {
  if (Array.isArray(schema)) return schema.map(withModernArrays);
  if (!isRecord(schema)) return schema;
  const { additionalItems, ...copy } = schema;
  if (Array.isArray(copy.items)) Object.assign(copy, { prefixItems: copy.items, items: additionalItems });
  if (copy.items === false && Array.isArray(copy.prefixItems)) copy.maxItems ??= copy.prefixItems.length;
  if ((copy.prefixItems || [copy.type].flat().includes('array')) && !isRecord(copy.items)) copy.items = {};
  for (const key of SUBSCHEMAS) if (key in copy) copy[key] = withModernArrays(copy[key]);
  for (const key of SCHEMA_MAPS) {
    const map = copy[key];
    if (!isRecord(map)) continue;
    copy[key] = Object.fromEntries(Object.entries(map).map(([name, each]) => [name, withModernArrays(each)]));
  }
  return copy;
}
