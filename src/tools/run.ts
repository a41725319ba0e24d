import type { Awaitable } from '../core/async.js';
import { type Deadline, deadline } from '../core/awake.js';
import type { Tool, ToolContext } from '../core/engine.js';
import type { ShownArguments, ToolOutcome } from '../core/steps.js';
import { Unchecked } from './arguments.js';
import { originOf } from './origin.js';
import { cancelledOutcome, errorOutcome, outcomeOf, timeoutOutcome } from './outcome.js';
import type { ToolPool } from './pool.js';

/**
 * Runs one call to its end, its timeout or its cancellation. Never rejects.
 * `onStart`, which must not throw, is called when the tool really begins: after any wait for a thread.
 */
export function runTool(
  tool: Tool,
  args: unknown,
  context: ToolContext,
  pool: ToolPool,
  onStart?: () => void,
): Promise<ToolOutcome> {
  const { signal, idempotencyKey, engineId, waitId, workspace } = context;
  if (signal.aborted) return Promise.resolve(cancelledOutcome(tool.name, false));
  const origin = originOf(tool);
  if (origin) {
    return pool
      .use(origin.module, signal, (isolate) => {
        const request = {
          name: origin.name,
          idempotencyKey,
          engineId,
          waitId,
          context: context.context,
          ...(workspace && { workspace }),
        };
        let interrupted = false;
        const start = async () => {
          if (!(args instanceof Unchecked)) return isolate.call({ ...request, args });
          const shown = await isolate.check(origin.name, args.args, args.task);
          if ('content' in shown) return shown;
          return interrupted ? cancelledOutcome(tool.name, false) : (args.review?.(shown) ?? isolate.call(request));
        };
        onStart?.();
        return supervise(tool, signal, start, (reason) => {
          interrupted = true;
          return isolate.interrupt(reason);
        });
      })
      .catch((error) => (signal.aborted ? cancelledOutcome(tool.name, false) : errorOutcome(error)));
  }
  // An inline tool cannot be ended. It is told through its signal, and no longer waited for.
  const own = tool.timeoutMs === undefined ? undefined : new AbortController();
  onStart?.();
  const start = () => execute(tool, args, own ? { ...context, signal: own.signal } : context);
  return supervise(tool, signal, start, (reason) => own?.abort(reason));
}

/** Runs a module tool's schema and its `needsApproval`, and not the tool, under the same timeout. Never rejects. */
export async function checkInModule(
  tool: Tool,
  args: unknown,
  { signal, context }: Pick<ToolContext, 'signal' | 'context'>,
  pool: ToolPool,
): Promise<ShownArguments | ToolOutcome> {
  let shown: ShownArguments | undefined;
  const stopAfterCheck = new Unchecked(
    args,
    (checked) => {
      shown = checked;
      return cancelledOutcome(tool.name, false);
    },
    { context },
  );
  const outcome = await runTool(tool, stopAfterCheck, { signal } as ToolContext, pool);
  if (outcome.failure !== 'timeout') return shown ?? outcome;
  return {
    failure: 'bad_arguments',
    content: `Not run. The tool's schema did not answer within ${tool.timeoutMs} ms.`,
  };
}

/** The first of a call's answer, its timeout and its cancellation. The last two wait for `interrupt`. */
function supervise(
  { name, timeoutMs }: Tool,
  signal: AbortSignal,
  start: () => Promise<ToolOutcome>,
  interrupt: (reason: unknown) => Awaitable<void>,
): Promise<ToolOutcome> {
  return new Promise((resolve) => {
    let timer: Deadline | undefined;
    let over = false;
    const finish = async (outcome: ToolOutcome, reason?: unknown) => {
      if (over) return;
      over = true;
      timer?.clear();
      signal.removeEventListener('abort', cancel);
      if (reason !== undefined) await interrupt(reason);
      resolve(outcome);
    };
    const cancel = () => finish(cancelledOutcome(name, true), signal.reason);
    signal.addEventListener('abort', cancel);
    if (timeoutMs !== undefined) {
      const expire = () => {
        const outcome = timeoutOutcome(name, timeoutMs);
        void finish(outcome, new DOMException(outcome.content, 'TimeoutError'));
      };
      // After a stall of the main thread, timers run first: an answer that came in time gets its turn.
      timer = deadline(timeoutMs, () => setImmediate(expire));
    }
    void start().then(finish);
    if (signal.aborted) void cancel();
  });
}

/** Calls the tool on this thread. Never rejects. */
export async function execute(tool: Tool, args: unknown, context: ToolContext): Promise<ToolOutcome> {
  try {
    return outcomeOf(await tool.execute(args, context));
  } catch (error) {
    return errorOutcome(error);
  }
}
