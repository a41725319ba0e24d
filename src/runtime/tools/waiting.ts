// A tool call that waits for a decision, an answer or a time.
import type { ToolCall } from '../../core/messages.js';
import type { ToolOutcome } from '../../core/steps.js';
import type { Resolution, StoredWait, WaitSpec } from '../../ledger/waits.js';
import { waitOut } from '../../task/waits.js';
import { outcomeOf } from '../../tools/outcome.js';
import type { CallContext } from '../call/context.js';

export interface WaitingCall extends CallContext {
  /** By call id, whether an unfinished tool call is only waiting. */
  tools: { readonly blocked: Map<string, () => boolean> };
}

/** Rejects if `signal` aborts. */
export async function waitIn(
  call: WaitingCall,
  { id: callId, name }: ToolCall,
  terms: Omit<WaitSpec, 'nodeId' | 'taskId' | 'callId' | 'name'>,
  signal: AbortSignal,
): Promise<Resolution> {
  const { node, task, tools } = call;
  function onBlocked(isBlocked: boolean): void {
    if (isBlocked) tools.blocked.set(callId, () => true);
    else tools.blocked.delete(callId);
    call.countWait(isBlocked ? 1 : -1);
  }
  let id: string | undefined;
  const emit: CallContext['emit'] = (body) => {
    if (body.type === 'wait_started') id = body.wait.id;
    call.emit(body);
  };
  const waiter = { services: node.services, fence: node.tree.lease.fence, signal, emit, onBlocked };
  try {
    return await waitOut(waiter, { ...terms, ...task.key, callId, name });
  } catch (error) {
    if (id && task.ending && !task.ending.waitsFor) call.emit({ type: 'wait_ended', id });
    throw error;
  }
}

/** For a call that has been answered without its wait, while its task goes on. */
export async function withdraw({ node, task }: CallContext, slot: string): Promise<void> {
  if (!task.ending) await node.write('withdraw', { ...task.key, slot, reason: 'the call has ended' });
}

export function outcomeOfWait(
  { kind, dueAt = 0 }: Pick<WaitSpec, 'kind' | 'dueAt'>,
  resolution: Resolution,
): ToolOutcome {
  if ('value' in resolution) return outcomeOf(resolution.value);
  if ('approved' in resolution) return { failure: 'cancelled', content: `No answer came: ${resolution.reason}.` };
  const time = new Date(dueAt).toISOString();
  if (kind === 'sleep') return { content: `Slept until ${time}. It is now ${new Date().toISOString()}.` };
  return { failure: 'timeout', content: `The wait timed out: no answer had come by ${time}.` };
}

/** The tool had run and was waiting when it was taken away. */
export function outcomeWithoutTool(wait: StoredWait): ToolOutcome {
  const since = wait.resolution
    ? `Its wait ended with: ${outcomeOfWait(wait, wait.resolution).content}`
    : 'Its wait was given up.';
  return {
    failure: 'unknown_tool',
    content: `There is no tool named ${wait.name} any more. This call had begun. ${since}`,
  };
}
