import { randomUUID } from 'node:crypto';
import { type Deadline, deadline } from '../../core/awake.js';
import type { ChildOptions, Tool } from '../../core/engine.js';
import type { Json, ToolCall } from '../../core/messages.js';
import { NOTEBOOK, type Notebook } from '../../core/notebook.js';
import { CANCELLED, SUSPENDED } from '../../core/result.js';
import { SHELL } from '../../core/shell.js';
import type { Step } from '../../core/steps.js';
import { waitIdOf } from '../../core/waits.js';
import type { ToolAnswer } from '../../threads/protocol.js';
import { runTool } from '../../tools/run.js';
import { SERVING } from '../../tools/serving.js';
import type { CallContext } from '../call/context.js';
import { digest } from '../call/requests.js';
import type { EngineNode } from '../tree/node.js';
import { shellOf } from './sandbox.js';
import { servingOf } from './serving.js';

export type StepId = Pick<Step, 'n' | 'beganAt' | 'data'>;

export function waitIdFor(node: EngineNode, step: StepId): string {
  // A step that was begun in a ledger of format 1 has no secret.
  step.data = step.data?.secret ? step.data : { ...step.data, secret: randomUUID() };
  return waitIdOf(node.ref, step.n, step.data.secret as string);
}

/** Runs one of the user's tools, under the step timeout if it has none of its own, and ends the children it leaves behind. */
export async function runUserTool(
  call: CallContext,
  tool: Tool,
  args: unknown,
  { step, toolCall }: { step: StepId; toolCall: ToolCall },
  controller: AbortController,
): Promise<ToolAnswer> {
  const { node } = call;
  const { stepMs } = call.settings.timeouts;
  const children: EngineNode[] = [];
  let spawned = 0;
  let timer: Deadline | undefined;
  let overran = false;

  const startTimer = (lastEvents = 0) => {
    if (tool.timeoutMs !== undefined) return;
    timer = deadline(stepMs, () => {
      // A tool that is waiting on children is not stuck: they have limits of their own.
      const events = children.reduce((sum, child) => sum + child.audience.seq, 0);
      if (events > lastEvents || children.some((child) => child.current)) return startTimer(events);
      overran = true;
      controller.abort();
    });
  };

  async function spawnChild(options: ChildOptions = {}) {
    controller.signal.throwIfAborted();
    const child = await node.services.spawnChild(call.spawned, options, { call, step: step.n, ordinal: spawned++ });
    children.push(child.node);
    controller.signal.throwIfAborted();
    return child.handle;
  }

  // The time is in the key so that a run in another ledger, under the same ids, is not taken for this one.
  const idempotencyKey = digest([node.id, step.n, step.beganAt], 32);
  let notes: Json | undefined;
  const notebook: Notebook = {
    keep(subject, note) {
      notes = { subject, note };
    },
    about: (subject) => node.services.ledger.call('notes', { nodeId: node.id, subject, before: step.n }),
  };
  const context = {
    signal: controller.signal,
    idempotencyKey,
    engineId: node.id,
    context: call.customer.context,
    waitId: waitIdFor(node, step),
    ...(call.spawned.copy && { workspace: call.spawned.copy.folder }),
    spawnChild,
    [NOTEBOOK]: notebook,
    [SHELL]: shellOf(call.spawned),
    [SERVING]: servingOf(call, toolCall),
  };
  const outcome = await runTool(tool, args, context, node.services.toolPool, startTimer);
  timer?.clear();
  if (outcome.failure === 'cancelled' || outcome.failure === 'timeout') {
    controller.abort();
    for (const child of children) void child.interrupt(call.task.ending?.waitsFor ? SUSPENDED : CANCELLED);
  }
  if (!overran) return { outcome: notes ? { ...outcome, notes } : outcome };
  const reason = `The tool ${tool.name} did not finish within ${stepMs} ms.`;
  return {
    outcome: { failure: 'timeout', content: `${reason} Its outcome is unknown.` },
    ending: { status: 'step_timeout', reason },
  };
}
