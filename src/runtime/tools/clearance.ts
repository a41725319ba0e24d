// Whether a tool call may run: the gates, then a person if one must be asked.

import { randomUUID } from 'node:crypto';
import { abortable } from '../../core/async.js';
import { isRecord } from '../../core/check.js';
import type { Gate, GateDecision, ToolDescription } from '../../core/engine.js';
import type { ToolCall } from '../../core/messages.js';
import type { ShownArguments, ToolOutcome } from '../../core/steps.js';
import type { ApprovalDecision, StoredWait } from '../../ledger/waits.js';
import { runHook } from '../../task/hooks.js';
import { type Checked, Unchecked } from '../../tools/arguments.js';
import { asksTheModule } from '../../tools/origin.js';
import { jsonSchemaOf } from '../../tools/schema.js';
import { SERVING } from '../../tools/serving.js';
import type { CallContext } from '../call/context.js';
import { digest } from '../call/requests.js';
import { resolveArguments, showArguments } from './resolve.js';
import { servingOf } from './serving.js';
import { type WaitingCall, waitIn } from './waiting.js';

export interface ClearedCall extends WaitingCall {
  gates: readonly Gate[];
}

export interface Request {
  tool: ToolDescription;
  toolCall: ToolCall;
  slot: string;
  /** The approval that was asked for before a restart. */
  before: StoredWait | undefined;
  signal: AbortSignal;
}

/** `reply` is the step that made the call. */
export function approvalSlot({ node }: CallContext, reply: number, toolCall: ToolCall): string {
  return `ap-${digest([node.id, reply, toolCall.id])}`;
}

/** Tells the model, in a line before the result, that the call did not run as it was made. */
export function withEdit(outcome: ToolOutcome, edited: string): ToolOutcome {
  const content = `[The approver changed the arguments to ${edited}]\n${outcome.content}`;
  return { ...outcome, content, edited: JSON.parse(edited) };
}

function denied(reason: string | undefined): ToolOutcome {
  return { failure: 'denied', content: `Not run: the call was denied${reason ? `: ${reason}` : '.'}` };
}

/** The arguments with which the call may run, or else its outcome. Rejects if the signal aborts. */
export async function clear(call: ClearedCall, request: Request): Promise<Checked | ToolOutcome> {
  const { tool, toolCall, slot, before, signal } = request;
  // A request that does not say whether its arguments are exact holds them as the model wrote them, unchecked.
  const shown = before?.exact === undefined ? undefined : { json: JSON.stringify(before.args), exact: before.exact };
  const passed = await passGates(call, request, toolCall.arguments, shown);
  // Once an approval has been requested, its decision applies even if the gates no longer ask for one.
  if ('content' in passed || !(before || passed.isAsked || (await needsApproval(call, request, passed)))) return passed;

  const { json, exact } = passed.shown;
  const schema = tool.parameters && jsonSchemaOf(tool.parameters);
  const terms = { id: `ap-${randomUUID()}`, slot, kind: 'approval' as const, args: JSON.parse(json), exact, schema };
  const { approved, reason, args } = (await waitIn(call, toolCall, terms, signal)) as ApprovalDecision;
  if (!approved) return denied(reason);
  const edited = JSON.stringify(args);
  if (args === undefined || edited === json) return passed;
  const again = await passGates(call, request, edited);
  return 'content' in again ? withEdit(again, edited) : { args: again.args, shown: { ...again.shown, edited } };
}

/** A copy where there can be one, so that no gate changes what another has allowed. */
function seen({ args, shown }: Checked): unknown {
  return shown.exact || args instanceof Unchecked ? JSON.parse(shown.json) : args;
}

async function passGates(
  call: ClearedCall,
  { tool, signal }: Request,
  text: string,
  before?: ShownArguments,
): Promise<(Checked & { isAsked: boolean }) | ToolOutcome> {
  const resolved = await abortable(resolveArguments(call, tool, text, before), signal);
  const checked = 'content' in resolved ? resolved : await showArguments(call, tool, resolved, signal);
  signal.throwIfAborted();
  if ('content' in checked) return checked;
  let isAsked = false;
  for (const gate of call.gates) {
    const decision = await abortable(consult(call, gate, tool.name, seen(checked)), signal);
    if (typeof decision === 'object') return denied(decision.deny);
    isAsked ||= decision === 'ask';
  }
  return { ...checked, isAsked };
}

async function needsApproval(call: CallContext, { tool, toolCall, signal }: Request, checked: Checked) {
  const rule = tool.needsApproval;
  if (typeof rule !== 'function') return rule;
  if (asksTheModule(tool)) return checked.shown.needsApproval !== false;
  const task = Object.defineProperty({ context: call.customer.context }, SERVING, { value: servingOf(call, toolCall) });
  const answer = runHook('needsApproval', call.hookLimits, () => rule(seen(checked), task));
  return (await abortable(answer, signal)) !== false;
}

function consult(
  { node, customer, hookLimits }: CallContext,
  gate: Gate,
  name: string,
  args: unknown,
): Promise<GateDecision> {
  return runHook('gate', hookLimits, async () => {
    const decision = await gate({ engineId: node.id, name, args, context: customer.context });
    if (decision === 'allow' || decision === 'ask') return decision;
    if (isRecord(decision) && 'deny' in decision) return { deny: String(decision.deny) };
    throw new TypeError("A gate must return 'allow', 'ask' or { deny: reason }.");
  });
}
