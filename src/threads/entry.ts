import { existsSync } from 'node:fs';
import { messageOf, RookeryError } from '../core/errors.js';
import { bundledError } from './bundled.js';

/** A thread that has not answered by now never will. Long, because a loaded machine starts threads slowly. */
export const THREAD_START_MS = 30_000;

/** Where the build puts a thread's entry point: beside every other file of the bundle. */
export function entryOf(thread: 'host' | 'ledger' | 'tool'): URL {
  return new URL(`./${thread}-thread.js`, import.meta.url);
}

export function toolProcessEntry(): URL {
  return new URL('./tool-process.js', import.meta.url);
}

export function mcpReaperEntry(): URL {
  return new URL('./mcp-reaper.js', import.meta.url);
}

export function packageEntry(): URL {
  return new URL('./index.js', import.meta.url);
}

/** Whether a bundler has copied this code away from the package's other files. */
export function isBundled(): boolean {
  return !import.meta.url?.startsWith('file:') || !existsSync(entryOf('ledger'));
}

export function threadStartError(thread: string, cause: unknown): RookeryError {
  if (isBundled()) return bundledError(cause);
  return new RookeryError(
    'thread_start_failed',
    `The ${thread} thread could not start (${messageOf(cause)}). To run without worker threads, pass \`threads: 0\` to createRuntime.`,
    { cause },
  );
}
