import * as check from '../core/check.js';
import type { Tool, ToolDescription } from '../core/engine.js';
import type { ToolSpec } from '../core/model.js';
import type { Infer, Schema } from '../core/schema.js';
import { portable } from './portable.js';
import { checkSchema, jsonSchemaOf } from './schema.js';

export interface ToolOptions<S extends Schema = Schema, Context = unknown>
  extends Omit<Tool<Infer<S>, Context>, 'parameters'> {
  /** Describes an object. Left out, the tool takes no arguments. */
  readonly parameters?: S;
}

/** The strictest rule among the providers. */
export const MAX_TOOL_NAME_LENGTH = 64;

const checkName: check.Check = (value, path) => {
  check.name(value, path);
  const name = value as string;
  if (name.length <= MAX_TOOL_NAME_LENGTH && /^[\w-]+$/.test(name)) return;
  const rule = `1 to ${MAX_TOOL_NAME_LENGTH} letters, digits, underscores or hyphens`;
  check.refuse(`${path} must be ${rule}, not ${JSON.stringify(name.slice(0, 80))}.`);
};

const checkParameters: check.Check = (value, path) => {
  checkSchema(value, path);
  const { type = 'object' } = jsonSchemaOf(value as Schema);
  if (type === 'object') return;
  check.refuse(`${path} must describe an object, since a model passes arguments by name, not ${JSON.stringify(type)}.`);
};

const OPTIONS: check.Checks<Tool> = {
  name: checkName,
  description: check.string,
  parameters: checkParameters,
  execute: check.callback,
  timeoutMs: check.milliseconds(1),
  replay: check.oneOf('unsafe', 'safe'),
  needsApproval: check.orFunction(check.boolean),
};

/** By shape, so that `{ ...tool, timeoutMs }` is a tool too. */
export const checkTool: check.Check = check.shape(OPTIONS, ['name', 'description', 'execute']);

/** Defines a tool. The type of `execute`'s arguments comes from `parameters`, and that of its context from the agent around it. */
export function tool<S extends Schema = Record<string, unknown>, Context = unknown>(
  options: ToolOptions<S, Context>,
): Tool<Infer<S>, Context> {
  checkTool(options, 'tool');
  return Object.freeze({ ...options, execute: options.execute });
}

const specs = new WeakMap<ToolDescription, ToolSpec>();

export function specOf(tool: ToolDescription): ToolSpec {
  let spec = specs.get(tool);
  if (!spec) {
    const parameters = portable(tool.parameters ? jsonSchemaOf(tool.parameters) : {});
    spec = { name: tool.name, description: tool.description, parameters };
    specs.set(tool, spec);
  }
  return spec;
}
