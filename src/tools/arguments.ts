import { isDeepStrictEqual } from 'node:util';
import { isRecord } from '../core/check.js';
import type { ToolDescription } from '../core/engine.js';
import { messageOf } from '../core/errors.js';
import { excessOf } from '../core/json.js';
import type { ShownArguments, ToolOutcome } from '../core/steps.js';
import { mend, roundedNumberIn } from './mend.js';
import { wholeJson } from './outcome.js';
import { isStandard, jsonSchemaOf, validate } from './schema.js';

/** Arguments that have passed the tool's schema. */
export interface Checked {
  args: unknown;
  shown: ShownArguments;
}

/** Arguments for a module tool that have yet to pass its schema, which is the module's code and runs where the tool does. */
export class Unchecked {
  constructor(
    readonly args: unknown,
    /** Called with the schema's output. If it returns an outcome, the tool does not run. */
    readonly review?: (shown: ShownArguments) => ToolOutcome | undefined,
    /** Given if the tool's `needsApproval` function is to be asked too. */
    readonly task?: { context: unknown },
  ) {}
}

/** Parses and mends what the model wrote, or returns an error that the model can act on. */
export function readArguments(tool: ToolDescription, text: string): { args: unknown } | ToolOutcome {
  const excess = excessOf(text);
  if (excess) return badArguments(tool, `are ${excess}.`);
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
  return isRecord(args) ? { args } : badArguments(tool, 'must be a JSON object.');
}

export async function checkArguments(tool: ToolDescription, given: unknown): Promise<Checked | ToolOutcome> {
  const checked = tool.parameters ? await validate(tool.parameters, given) : { value: given };
  if ('issues' in checked) return badArguments(tool, `are invalid: ${checked.issues}`);
  const args = checked.value;
  // Only a schema library can make anything but JSON of them.
  if (!isStandard(tool.parameters)) return { args, shown: { json: JSON.stringify(args), exact: true } };
  try {
    const json = wholeJson(args);
    return { args, shown: { json, exact: isDeepStrictEqual(JSON.parse(json), args) } };
  } catch {
    // A transform has made something that JSON cannot show, and what it was made from says more than `{}` would.
    return { args, shown: { json: JSON.stringify(given), exact: false } };
  }
}

/** Refuses arguments that had to be made again, if they are not the ones that were shown. */
export function refuseChanged(tool: ToolDescription, before: ShownArguments | undefined, now: ShownArguments) {
  if (!before || before.json === now.json) return undefined;
  return badArguments(tool, 'changed after they were allowed, so the call was not run. Make it again.');
}

function badArguments(tool: ToolDescription, fault: string): ToolOutcome {
  return { failure: 'bad_arguments', content: `The arguments for ${tool.name} ${fault}` };
}
