import { CommanderError } from 'commander';
import { describeError, RookeryError } from '../core/errors.js';
import { isPause, type Outcome } from '../core/result.js';
import { err, finishOutput } from './terminal/streams.js';
import { oneLine, safe } from './terminal/text.js';

export const EXIT = { completed: 0, other: 1, usage: 2, paused: 3, partial: 4 } as const;

/** The errors that a different command line, config file or environment would avoid. */
const USAGE_CODES = [
  'duplicate_key',
  'invalid_option',
  'invalid_config',
  'missing_api_key',
  'missing_dependency',
  'module_not_found',
  'not_resumable',
  'price_unknown',
  'run_conflict',
  'task_changed',
  'tool_missing',
];

type Concluded = { status: string; outcome: Outcome };

/** The last reply was cut, filtered or refused, so a script must not take it for the answer. */
export function isPartial({ status, outcome }: Concluded): boolean {
  return status === 'completed' && /^(stop_reason:|refusal$)/.test(outcome.reason ?? '');
}

export function exitCodeFor(result: Concluded): number {
  const { status } = result;
  if (status === 'completed') return isPartial(result) ? EXIT.partial : EXIT.completed;
  return isPause(status) ? EXIT.paused : EXIT.other;
}

/** Says what went wrong in one line, and sets the exit code. Only `ROOKERY_LOG=debug` adds the stack. */
export function reportError(error: unknown): void {
  if (error instanceof CommanderError) {
    // Commander has already printed its message.
    process.exitCode = error.exitCode === 0 ? EXIT.completed : EXIT.usage;
    return;
  }
  const { message, code = '', stack } = describeError(error);
  err(`rookery: ${oneLine(message)}\n`);
  if (stack && process.env.ROOKERY_LOG === 'debug') err(`${safe(stack)}\n`);
  process.exitCode = error instanceof RookeryError && USAGE_CODES.includes(code) ? EXIT.usage : EXIT.other;
}

const lastTasks = new Set<() => Promise<void>>();

/** Has `exit` wait for `task`, however the command ends. */
export function beforeExit(task: () => Promise<void>): void {
  lastTasks.add(task);
}

/** Ends the process once all output is written, even if a config file has left a timer or a socket open. */
export async function exit(): Promise<never> {
  for (const task of lastTasks) await task();
  await finishOutput();
  process.exit();
}
