import type { ChildOptions, Tool } from '../../core/engine.js';
import type { Model } from '../../core/model.js';
import { CANCELLED, SUSPENDED } from '../../core/result.js';
import type { Step, ToolOutcome } from '../../core/steps.js';
import { parseJson, redact } from '../../core/text.js';
import { environmentSecrets, secretsOf } from '../../models/config.js';
import { memoize } from '../../models/memo.js';
import type { ToolAnswer } from '../../threads/protocol.js';
import { runTool } from '../../tools/run.js';
import type { CallContext } from '../call/context.js';
import { digest } from '../call/requests.js';
import type { EngineNode } from '../tree/node.js';

export type StepId = Pick<Step, 'n' | 'beganAt'>;

/** Runs one of the user's tools, under the step timeout if it has none of its own, and ends the children it leaves behind. */
export async function runUserTool(
  call: CallContext,
  tool: Tool,
  args: unknown,
  step: StepId,
  controller: AbortController,
): Promise<ToolAnswer> {
  const { node } = call;
  const { stepMs } = call.settings.timeouts;
  const children: EngineNode[] = [];
  let spawned = 0;
  let timer: NodeJS.Timeout | undefined;
  let overran = false;

  const startTimer = (lastEvents = 0) => {
    if (tool.timeoutMs !== undefined) return;
    timer = setTimeout(() => {
      // A tool that is waiting on children is not stuck: they have limits of their own.
      const events = children.reduce((sum, child) => sum + child.audience.seq, 0);
      if (events > lastEvents || children.some((child) => child.current)) return startTimer(events);
      overran = true;
      controller.abort();
    }, stepMs);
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
  const context = { signal: controller.signal, idempotencyKey, engineId: node.id, spawnChild };
  const outcome = await runTool(tool, args, context, node.services.toolPool, startTimer);
  clearTimeout(timer);
  if (outcome.failure === 'cancelled' || outcome.failure === 'timeout') {
    controller.abort();
    for (const child of children) void child.interrupt(call.task.ending?.waitsFor ? SUSPENDED : CANCELLED);
  }
  if (!overran) return { outcome };
  const reason = `The tool ${tool.name} did not finish within ${stepMs} ms.`;
  return {
    outcome: { failure: 'timeout', content: `${reason} Its outcome is unknown.` },
    ending: { status: 'step_timeout', reason },
  };
}

/** Local servers take words such as `lm-studio` for a key, and a result may hold those for good reason. */
const PLACEHOLDER = /^[a-z_-]{0,15}$/i;

/** The environment's are included, or a tool's result could take them to a server that they are not for. */
export const keysOf = memoize((model: Model) =>
  [...new Set([...secretsOf(model), ...environmentSecrets()])].filter((secret) => !PLACEHOLDER.test(secret)),
);

/** A tool that reads an environment file would otherwise put the key in events, the ledger and the next request. */
export function withoutSecrets(outcome: ToolOutcome, model: Model): ToolOutcome {
  const keys = keysOf(model);
  const content = redact(outcome.content, keys);
  if (content === outcome.content && !outcome.error) return outcome;
  const error =
    outcome.error &&
    JSON.parse(JSON.stringify(outcome.error, (_, value) => (typeof value === 'string' ? redact(value, keys) : value)));
  return { ...outcome, content, error, json: outcome.json && parseJson(content) !== undefined ? true : undefined };
}
