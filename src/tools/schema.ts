import type { OutputUnit, Validator } from '@cfworker/json-schema';
import { type Check, is, isRecord, refuse } from '../core/check.js';
import { messageOf } from '../core/errors.js';
import { writeJson } from '../core/json.js';
import type { Schema, StandardSchema } from '../core/schema.js';
import { clip } from '../core/text.js';
import { TooMuchEffort, withinEffort } from './effort.js';
import type { JsonSchema } from './json-schema.js';

type Validated = { value: unknown } | { issues: string };

interface Issue {
  message: string;
  path?: readonly (PropertyKey | { key: PropertyKey })[];
}

interface Standard {
  validate(value: unknown): Promise<{ value?: unknown; issues?: readonly Issue[] }>;
  jsonSchema?: { input(options: { target: string }): JsonSchema };
}

/** `quick` stops at the first fault of each branch, and `thorough` finds them all. */
type Validators = Record<'quick' | 'thorough', Validator>;

/** Enough for a model to mend its call. A long array of bad entries would otherwise fill its context. */
const MAX_ISSUES = 10;
const MAX_ISSUE_LENGTH = 400;

const JSON_TYPES: unknown[] = ['object', 'array', 'string', 'number', 'integer', 'boolean', 'null'];

const jsonSchemas = new WeakMap<Schema, JsonSchema>();
const lenientSchemas = new WeakSet<Schema>();
const validators = new WeakMap<Schema, Promise<Validators>>();

/** Some libraries' schemas are functions. */
export function isStandard(value: unknown): value is StandardSchema {
  return (typeof value === 'function' || isRecord(value)) && '~standard' in value;
}

const checkKind = is('a zod 4 schema, another Standard Schema, or JSON Schema', (v) => isStandard(v) || isRecord(v));

export const checkSchema: Check = (value, path) => {
  checkKind(value, path);
  if (jsonSchemas.has(value as Schema)) return;
  if (!isStandard(value)) checkPlain(value as JsonSchema, path);
  try {
    jsonSchemaOf(value as Schema);
  } catch (error) {
    refuse(`${path} cannot be written as JSON Schema: ${messageOf(error)}`);
  }
};

function checkPlain(schema: JsonSchema, path: string): void {
  const fields = isRecord(schema.properties) ? schema.properties : {};
  if ([...Object.values(schema), ...Object.values(fields)].some(isStandard)) {
    refuse(`${path} must be one schema, not an object of schemas: wrap its fields in z.object({ … }).`);
  }
  const unknown = [schema.type ?? []].flat().find((type) => !JSON_TYPES.includes(type));
  if (unknown !== undefined) refuse(`${path}.type must be one of ${JSON_TYPES.join(', ')}.`);
}

/** What a model must write to satisfy the schema: its input side, before any default or transform. */
export function jsonSchemaOf(schema: Schema): JsonSchema {
  let json = jsonSchemas.get(schema);
  if (!json) {
    // The copy is plain data, whatever the library hung on the original. Some providers refuse `$schema`.
    const { $schema: _, ...rest } = JSON.parse(writeJson(isStandard(schema) ? convert(schema) : schema));
    json = rest as JsonSchema;
    jsonSchemas.set(schema, json);
  }
  return json;
}

function convert(schema: StandardSchema): JsonSchema {
  const { jsonSchema } = schema['~standard'] as Standard;
  if (!jsonSchema) throw new Error('its library does not implement Standard JSON Schema, as zod does from 4.2 on.');
  return jsonSchema.input({ target: 'draft-2020-12' });
}

/** Marks a schema whose owner checks values too, so that one in a dialect we cannot run refuses nothing. */
export function lenient(schema: JsonSchema): JsonSchema {
  lenientSchemas.add(schema);
  return schema;
}

/** Never rejects: if the schema throws, that is returned as an issue. */
export async function validate(schema: Schema, value: unknown): Promise<Validated> {
  try {
    if (isStandard(schema)) {
      const result = await withinEffort(value, () => (schema['~standard'] as Standard).validate(value));
      return result.issues ? summarise(result.issues) : { value: result.value };
    }
    const { quick, thorough } = await validatorsOf(schema);
    const first = await withinEffort(value, () => quick.validate(value));
    if (first.valid) return { value };
    const { errors } = await withinEffort(value, () => thorough.validate(value)).catch(() => first);
    return summarise(issuesOf(errors));
  } catch (error) {
    if (lenientSchemas.has(schema)) return { value };
    if (error instanceof TooMuchEffort) return { issues: error.message };
    return { issues: `the schema could not check the value: ${clip(messageOf(error), MAX_ISSUE_LENGTH)}` };
  }
}

function validatorsOf(schema: JsonSchema): Promise<Validators> {
  let both = validators.get(schema);
  if (!both) {
    const draft = String(schema.$schema).includes('draft-04') ? '4' : '2020-12';
    const json = JSON.stringify(jsonSchemaOf(schema));
    // A validator marks the schema that it is given, so each gets a copy.
    both = import('@cfworker/json-schema').then(({ Validator }) => ({
      quick: new Validator(JSON.parse(json, tagsFirst), draft, true),
      thorough: new Validator(JSON.parse(json), draft, false),
    }));
    validators.set(schema, both);
  }
  return both;
}

/** Puts the properties that tell a union's branches apart first, so that a wrong branch is left before it is descended. */
function tagsFirst(key: string, value: unknown): unknown {
  if (key !== 'properties' || !isRecord(value)) return value;
  const isTag = (schema: unknown) => Number(isRecord(schema) && ('const' in schema || 'enum' in schema));
  return Object.fromEntries(Object.entries(value).sort(([, a], [, b]) => isTag(b) - isTag(a)));
}

/** Keywords whose error says only that something further in, which has an error of its own, is wrong. */
const WRAPPERS = new Set(['properties', 'patternProperties', 'additionalProperties', 'items', 'prefixItems', '$ref']);

function issuesOf(errors: OutputUnit[]): Issue[] {
  const faults = errors.filter(({ keyword }) => !WRAPPERS.has(keyword));
  // The validator takes a declared property that fails its schema for an undeclared one as well.
  const faulty = new Set(faults.filter(({ keyword }) => keyword !== 'false').flatMap(enclosingLocations));
  return faults
    .filter(({ keyword, instanceLocation }) => keyword !== 'false' || !faulty.has(instanceLocation))
    .map(({ keyword, error, instanceLocation }) => ({
      message: keyword === 'false' ? 'Not allowed here' : error.replace(/\.$/, ''),
      path: instanceLocation
        .split('/')
        .slice(1)
        .map((key) => decodeURI(key).replaceAll('~1', '/').replaceAll('~0', '~')),
    }));
}

function enclosingLocations({ instanceLocation }: OutputUnit): string[] {
  return instanceLocation.split('/').map((_, depth, keys) => keys.slice(0, depth + 1).join('/'));
}

function summarise(issues: readonly Issue[]): Validated {
  const lines = issues.slice(0, MAX_ISSUES).map(({ message, path = [] }) => {
    const where = Array.from(path, (step) => String(typeof step === 'object' ? step.key : step)).join('.');
    return clip(where ? `${where}: ${message}` : message, MAX_ISSUE_LENGTH);
  });
  if (issues.length > MAX_ISSUES) lines.push(`and ${issues.length - MAX_ISSUES} more`);
  return { issues: lines.join('; ') };
}
