import type { Tool, ToolContext } from '../core/engine.js';
import type { ToolOutcome } from '../core/steps.js';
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
  if (context.signal.aborted) return Promise.resolve(cancelledOutcome(tool.name, false));
  const origin = originOf(tool);
  if (origin) return pool.run({ tool, origin, args, context, onStart });
  onStart?.();
  return runInline(tool, args, context);
}

/** An inline tool cannot be ended. It is told through its signal, and no longer waited for. */
function runInline(tool: Tool, args: unknown, context: ToolContext): Promise<ToolOutcome> {
  const { name, timeoutMs } = tool;
  const { signal } = context;
  const own = timeoutMs === undefined ? undefined : new AbortController();

  return new Promise((resolve) => {
    let timer: NodeJS.Timeout | undefined;
    const finish = (outcome: ToolOutcome) => {
      clearTimeout(timer);
      signal.removeEventListener('abort', cancel);
      resolve(outcome);
    };
    const cancel = () => {
      finish(cancelledOutcome(name, true));
      own?.abort(signal.reason);
    };
    signal.addEventListener('abort', cancel);
    if (timeoutMs !== undefined) {
      timer = setTimeout(() => {
        const outcome = timeoutOutcome(name, timeoutMs);
        finish(outcome);
        own?.abort(new DOMException(outcome.content, 'TimeoutError'));
      }, timeoutMs);
    }
    void execute(tool, args, own ? { ...context, signal: own.signal } : context).then(finish);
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
