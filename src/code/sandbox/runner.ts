import type { CodeOptions } from '../../core/code.js';
import type { Output } from '../output.js';

/** Where blocks run. Every path is real and absolute. */
export interface Site {
  workspace: string;
  readable: string[];
  commits?: boolean;
  env: Record<string, string>;
  ledgerPath: string | undefined;
  limits?: CodeOptions['limits'];
  secrets(): readonly string[];
}

interface Job {
  argv: string[];
  output: Output;
  signal: AbortSignal;
  /** The folders of the workspace that hold a git repository. */
  repositories: string[];
}

/** Resolves with the exit code. Rejects promptly on abort, or if the command cannot be started. */
export type Runner = (job: Job) => Promise<number>;

/** Unbuffered output survives a timeout, and cached bytecode misses a second edit within one second. */
export const BLOCK_ENV = {
  TERM: 'dumb',
  NO_COLOR: '1',
  PAGER: 'cat',
  GIT_TERMINAL_PROMPT: '0',
  PYTHONUNBUFFERED: '1',
  PYTHONDONTWRITEBYTECODE: '1',
};
