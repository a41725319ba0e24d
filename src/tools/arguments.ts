import { isRecord } from '../core/check.js';
import type { ToolDescription } from '../core/engine.js';
import { messageOf } from '../core/errors.js';
import type { ToolOutcome } from '../core/steps.js';
import { mend, roundedNumberIn } from './mend.js';
import { originOf } from './origin.js';
import { jsonSchemaOf, validate } from './schema.js';

type Parsed = { args: unknown } | ToolOutcome;

/** Turns what the model wrote into what `runTool` takes, or into an error that it can act on. Never rejects. */
export async function parseArguments(tool: ToolDescription, text: string): Promise<Parsed> {
  let args: unknown;
  try {
    args = text.trim() === '' ? {} : JSON.parse(text);
  } catch (error) {
    return badArguments(tool, `are not valid JSON: ${messageOf(error)}`);
  }
  // Some models write `null` for no arguments.
  args ??= {};
  const rounded = roundedNumberIn(text);
  if (rounded) return badArguments(tool, `are invalid: ${rounded}.`);
  if (tool.parameters) args = mend(args, jsonSchemaOf(tool.parameters));
  if (!isRecord(args)) return badArguments(tool, 'must be a JSON object.');
  // A module tool's schema is the module's code, so it runs where the tool does.
  return originOf(tool) ? { args } : checkArguments(tool, args);
}

export async function checkArguments(tool: ToolDescription, args: unknown): Promise<Parsed> {
  if (!tool.parameters) return { args };
  const checked = await validate(tool.parameters, args);
  return 'issues' in checked ? badArguments(tool, `are invalid: ${checked.issues}`) : { args: checked.value };
}

function badArguments(tool: ToolDescription, fault: string): ToolOutcome {
  return { failure: 'bad_arguments', content: `The arguments for ${tool.name} ${fault}` };
}
