// Whether a tool call may run: the gates, then a person if one must be asked.

import { abortable, deferred } from '../../core/async.js';
import { isRecord } from '../../core/check.js';
import type { Gate, GateDecision, ToolDescription } from '../../core/engine.js';
import type { ToolCall } from '../../core/messages.js';
import type { Ending } from '../../core/result.js';
import type { ShownArguments } from '../../core/steps.js';
import type { Decision } from '../../ledger/protocol.js';
import { runHook } from '../../task/hooks.js';
import type { ToolAnswer } from '../../threads/protocol.js';
import { type Checked, Unchecked } from '../../tools/arguments.js';
import type { CallContext } from '../call/context.js';
import { digest } from '../call/requests.js';

export interface ClearedCall extends CallContext {
  gates: readonly Gate[];
}

const PARKED: Ending = { status: 'cancelled', reason: 'The call is waiting for an approval.', waitsFor: 'approval' };

function denied(reason: string | undefined): ToolAnswer {
  return { outcome: { failure: 'denied', content: `Not run: the call was denied${reason ? `: ${reason}` : '.'}` } };
}

/** The same after a restart, so that a request or a decision made before it is found again. */
function approvalIdOf({ node }: CallContext, reply: number, toolCall: ToolCall): string {
  return `ap-${digest([node.id, reply, toolCall.id])}`;
}

/** The arguments that an approver was shown before a restart. Steps up to `inherited` are from before it. */
export async function askedBefore(
  call: CallContext,
  reply: number,
  toolCall: ToolCall,
  inherited: number,
): Promise<ShownArguments | undefined> {
  if (reply > inherited) return undefined;
  const asked = await call.node.services.ledger.call('asked', { id: approvalIdOf(call, reply, toolCall) });
  // A request that does not say whether its arguments are exact holds them as the model wrote them, unchecked.
  return asked?.exact === undefined ? undefined : { json: JSON.stringify(asked.args), exact: asked.exact };
}

/** Nothing if the call may run. Rejects if `signal` aborts. `reply` is the step that made the call. */
export async function clear(
  call: ClearedCall,
  { tool, args, shown, toolCall, reply }: Checked & { tool: ToolDescription; toolCall: ToolCall; reply: number },
  signal: AbortSignal,
): Promise<ToolAnswer | undefined> {
  let ask = tool.needsApproval;
  for (const gate of call.gates) {
    // A copy where there can be one, so that no gate changes what another has allowed.
    const seen = shown.exact || args instanceof Unchecked ? JSON.parse(shown.json) : args;
    const decision = await abortable(consult(call, gate, tool.name, seen), signal);
    if (typeof decision === 'object') return denied(decision.deny);
    ask ||= decision === 'ask';
  }
  if (!ask) return undefined;
  const decision = await approval(call, approvalIdOf(call, reply, toolCall), toolCall.name, shown, signal);
  if (!decision) return { ending: PARKED };
  return decision.approved ? undefined : denied(decision.reason);
}

function consult({ node, hookLimits }: CallContext, gate: Gate, name: string, args: unknown): Promise<GateDecision> {
  return runHook('gate', hookLimits, async () => {
    const decision = await gate({ engineId: node.id, name, args });
    if (decision === 'allow' || decision === 'ask') return decision;
    if (isRecord(decision) && 'deny' in decision) return { deny: String(decision.deny) };
    throw new TypeError("A gate must return 'allow', 'ask' or { deny: reason }.");
  });
}

async function approval(
  call: ClearedCall,
  approvalId: string,
  name: string,
  { json, exact }: ShownArguments,
  signal: AbortSignal,
): Promise<Decision | undefined> {
  const { node } = call;
  const args = JSON.parse(json);
  const decided = deferred<Decision>();
  node.services.approvals.set(approvalId, decided.resolve);
  call.awaitApproval(1);
  try {
    let decision = await node.write('ask', { ...call.task.key, id: approvalId, name, args, exact });
    if (!decision) {
      call.emit({ type: 'approval_requested', approvalId, name, args });
      if (node.tree.parksOnApproval) return undefined;
      decision = await abortable(decided.promise, signal);
    }
    call.emit({ type: 'approval_decided', approvalId, ...decision });
    return decision;
  } finally {
    node.services.approvals.delete(approvalId);
    call.awaitApproval(-1);
  }
}
