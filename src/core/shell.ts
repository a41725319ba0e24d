import type { ToolOutcome } from './steps.js';

/** Runs a bash command in `folder`, in the calling engine's sandbox. Rejects only if that sandbox is unavailable. */
export type Shell = (folder: string, command: string, signal: AbortSignal) => Promise<ToolOutcome>;

/** The key of the shell in an inline tool's context. */
export const SHELL = Symbol.for('rookery.shell');
