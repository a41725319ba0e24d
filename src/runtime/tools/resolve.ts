// From a tool call as the model wrote it to the arguments that a gate, an approver, the events and the tool all get.
import type { Tool, ToolDescription } from '../../core/engine.js';
import type { ShownArguments, ToolOutcome } from '../../core/steps.js';
import { runHook } from '../../task/hooks.js';
import { type Checked, checkArguments, readArguments, refuseChanged, Unchecked } from '../../tools/arguments.js';
import { asksTheModule, originOf } from '../../tools/origin.js';
import { checkInModule } from '../../tools/run.js';
import { isStandard } from '../../tools/schema.js';
import type { CallContext } from '../call/context.js';

/** For a module tool, `args` may be `Unchecked`, and `shown` is then missing until its schema has run. */
export type Resolved = Checked | { args: Unchecked; shown?: ShownArguments };

/** `before` is what was shown of this call earlier, perhaps by another process. */
export async function resolveArguments(
  call: CallContext,
  tool: ToolDescription,
  text: string,
  before?: ShownArguments,
): Promise<Resolved | ToolOutcome> {
  if (before?.exact) return { args: JSON.parse(before.json), shown: before };
  const read = readArguments(tool, text);
  if ('content' in read) return read;
  if (originOf(tool) && (tool.parameters || asksTheModule(tool)))
    return { args: new Unchecked(read.args), shown: before };
  // Only a schema library can run the user's code, so JSON Schema needs no timer.
  const limits = isStandard(tool.parameters) ? call.hookLimits : { logger: call.hookLimits.logger };
  const checked = await runHook('toolSchema', limits, () => checkArguments(tool, read.args));
  return 'content' in checked ? checked : (refuseChanged(tool, before, checked.shown) ?? checked);
}

/** Runs a module tool's schema ahead of the tool, for a gate or an approver who must see what comes of it. */
export async function showArguments(
  { node, settings, customer }: CallContext,
  tool: ToolDescription,
  resolved: Resolved,
  signal: AbortSignal,
): Promise<Checked | ToolOutcome> {
  if (resolved.shown) return { args: resolved.args, shown: resolved.shown };
  const { args } = resolved.args as Unchecked;
  const limited = { ...tool, timeoutMs: tool.timeoutMs ?? settings.timeouts.stepMs } as Tool;
  const shown = await checkInModule(limited, args, { signal, context: customer.context }, node.services.toolPool);
  if ('content' in shown) return shown;
  return { args: shown.exact ? JSON.parse(shown.json) : resolved.args, shown };
}
