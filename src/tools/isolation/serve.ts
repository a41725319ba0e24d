// Runs inside a tool thread or a tool process.
import { AsyncLocalStorage } from 'node:async_hooks';
import { deferred } from '../../core/async.js';
import { isRecord, refuse } from '../../core/check.js';
import type { Tool } from '../../core/engine.js';
import { describeError, RookeryError, reviveError } from '../../core/errors.js';
import type { ToolOutcome } from '../../core/steps.js';
import { checkArguments } from '../arguments.js';
import { importModule } from '../import.js';
import { errorOutcome } from '../outcome.js';
import { ToolRegistry } from '../registry.js';
import { execute } from '../run.js';
import { jsonSchemaOf } from '../schema.js';
import type { ModuleTool, PoolApi, ToolApi } from './protocol.js';

interface Surroundings extends PoolApi {
  onLoaded?(): void;
  /** Whether past calls have left too little room for another. */
  isSpent?(): boolean;
}

/** Loads a module, and then runs its tools on request, one call at a time. */
export function serveTools({ strayError, onLoaded, isSpent }: Surroundings): ToolApi {
  // Timers and promises outlive the call that made them. This tells whose they are, so that no other call is blamed.
  const owner = new AsyncLocalStorage<AbortController>();
  let running: AbortController | undefined;
  let tools: ToolRegistry | undefined;
  let checked: unknown;
  /** Fails the loading or the call that is under way. */
  let fail: ((error: unknown) => void) | undefined;
  const isLeftOver = () => owner.getStore() !== undefined && owner.getStore() !== running;

  // On a worker thread, Node 24 reports an error from a timer twice.
  const justHeard = new Set<unknown>();
  process.on('uncaughtException', (error) => {
    if (justHeard.has(error)) return;
    justHeard.add(error);
    setImmediate(() => justHeard.delete(error));
    if (fail && !isLeftOver()) fail(error);
    else strayError(describeError(error));
  });

  const { exit } = process;
  process.exit = (code) => {
    if (isLeftOver()) throw new RookeryError('tool_crashed', `process.exit(${code}) was called after the call ended.`);
    return exit(code);
  };

  function unlessUncaught<T>(work: () => Promise<T>): Promise<T> {
    const { promise, resolve, reject } = deferred<T>();
    fail = reject;
    work().then(resolve, reject);
    return promise.finally(() => {
      fail = running = undefined;
    });
  }

  async function withTool<T>(
    name: string,
    work: (tool: Tool, signal: AbortSignal) => Promise<T>,
  ): Promise<T | ToolOutcome> {
    const tool = tools?.get(name);
    if (!tool) return errorOutcome(new RookeryError('tool_missing', `The module no longer exports ${name}.`));
    const call = new AbortController();
    running = call;
    return unlessUncaught(() => owner.run(call, work, tool, call.signal));
  }

  return {
    async load(url) {
      const exports = await unlessUncaught(() => importModule(new URL(url)));
      tools = new ToolRegistry(new Set(toolsAmong(Object.values(exports))));
      if (tools.list().length === 0) refuse('it exports no tool. Export what tool() returns, or an array of those.');
      onLoaded?.();
      return tools.list().map(describe);
    },
    check: (name, args, task) =>
      withTool(name, async (tool) => {
        const result = await checkArguments(tool, args);
        if ('content' in result) return result;
        checked = result.args;
        const { needsApproval } = tool;
        if (!task || typeof needsApproval !== 'function') return result.shown;
        // One that throws has not waived the approval.
        const asks = (async () => needsApproval(checked, task))();
        return { ...result.shown, needsApproval: (await asks.catch(() => true)) !== false };
      }),
    async call({ name, args = checked, ...context }) {
      checked = undefined;
      const outcome = await withTool(name, (tool, signal) => execute(tool, args, { ...context, signal, spawnChild }));
      return { outcome, spent: isSpent?.() ?? false };
    },
    abort: (reason) => running?.abort(reviveError(reason)),
  };
}

/** Looks one level into arrays, registries and objects, which is where `module.exports = { … }` puts them. */
function toolsAmong(exports: unknown[]): Tool[] {
  const isTool = (value: unknown): value is Tool =>
    isRecord(value) && typeof value.execute === 'function' && 'name' in value;
  const members = (value: unknown): unknown[] => {
    if (typeof value !== 'object' || value === null || isTool(value) || ArrayBuffer.isView(value)) return [value];
    // A registry may come from another copy of this package.
    const isRegistry = 'register' in value && Symbol.iterator in value;
    return isRegistry ? [...(value as ToolRegistry)] : Object.values(value).flat();
  };
  return exports.flatMap(members).filter(isTool);
}

function describe({ execute: _, parameters, needsApproval, ...facts }: Tool): ModuleTool {
  const rest: ModuleTool = facts;
  if (needsApproval !== undefined)
    rest.needsApproval = typeof needsApproval === 'function' ? 'function' : needsApproval;
  return parameters ? { ...rest, parameters: jsonSchemaOf(parameters) } : rest;
}

async function spawnChild(): Promise<never> {
  throw new RookeryError('not_inline', 'Only an inline tool can call spawnChild, and this one is from toolsFrom.');
}
