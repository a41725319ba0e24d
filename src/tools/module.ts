import { pathToFileURL } from 'node:url';
import * as check from '../core/check.js';
import type { Tool, ToolContext } from '../core/engine.js';
import { RookeryError, reviveError } from '../core/errors.js';
import { Unchecked } from './arguments.js';
import { assertExists } from './import.js';
import { ASK_THE_MODULE, type ToolModule, withOrigin } from './origin.js';
import { answering } from './outcome.js';
import { ToolPool } from './pool.js';
import { runTool } from './run.js';
import { pending } from './wait.js';

export interface ToolsFromOptions {
  /** A thread starts faster. Only a process is safe from a tool that eats memory or crashes in native code. */
  isolation?: 'thread' | 'process';
  /** For a process: how much it may grow once the module is loaded, heap and Buffers together. */
  memoryMb?: number;
}

const DEFAULT_MEMORY_MB = 1024;

const OPTIONS: check.Checks<ToolsFromOptions> = {
  isolation: check.oneOf('thread', 'process'),
  memoryMb: check.integer(16, 2 ** 20),
};

const checkLocation = check.is('a file: URL or a path', (value) =>
  value instanceof URL ? value.protocol === 'file:' : typeof value === 'string' && value !== '',
);

/**
 * The tools that a TypeScript or JavaScript module exports. They run off the main thread, where they can be killed.
 * The module itself is never loaded on the main thread. A relative path starts from the working directory.
 */
export async function toolsFrom(location: URL | string, options: ToolsFromOptions = {}): Promise<Tool[]> {
  checkLocation(location, "toolsFrom's module");
  check.shape(OPTIONS)(options, 'options');
  const { isolation = 'thread', memoryMb } = options;
  if (isolation === 'thread' && memoryMb !== undefined) {
    check.refuse("options.memoryMb needs isolation: 'process', because a thread's memory cannot be capped safely.");
  }
  const url = String(location).startsWith('file:') ? new URL(location) : pathToFileURL(String(location));
  assertExists(url);
  const module: ToolModule =
    isolation === 'thread'
      ? { url: url.href, isolation }
      : { url: url.href, isolation, memoryMb: memoryMb ?? DEFAULT_MEMORY_MB };

  const descriptions = await withOwnPool((pool) =>
    pool.use(module, new AbortController().signal, (isolate) => isolate.load()),
  );
  return descriptions.map(({ needsApproval, ...description }) => {
    const execute = withOrigin((args, context) => executeAlone(tool, args, context), {
      module,
      name: description.name,
    });
    const tool: Tool = Object.freeze({
      ...description,
      ...(needsApproval !== undefined && {
        needsApproval: needsApproval === 'function' ? ASK_THE_MODULE : needsApproval,
      }),
      execute,
    });
    return tool;
  });
}

/** A runtime never calls this. It serves code that calls `execute` itself, such as a wrapper or a test. */
async function executeAlone(tool: Tool, args: unknown, given?: Partial<ToolContext>) {
  const context = { signal: new AbortController().signal, idempotencyKey: '', engineId: '', ...given } as ToolContext;
  context.signal.throwIfAborted();
  const { content, json, failure, error, wait, images, files } = await withOwnPool((pool) =>
    runTool(tool, new Unchecked(args), context, pool),
  );
  if (failure) throw error ? reviveError(error) : new RookeryError(failure, content);
  if (wait) return pending(wait);
  if (images ?? files) return answering({ content, images, files });
  return json ? JSON.parse(content) : content;
}

async function withOwnPool<T>(use: (pool: ToolPool) => Promise<T>): Promise<T> {
  const ignore = () => {};
  const pool = new ToolPool({ size: 1, logger: { debug: ignore, info: ignore, warn: ignore, error: ignore } });
  try {
    return await use(pool);
  } finally {
    await pool.close();
  }
}
