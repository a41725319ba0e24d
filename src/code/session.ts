// The main thread's side of code mode: runs blocks, and judges the turn.

import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import { abortable } from '../core/async.js';
import { deadline } from '../core/awake.js';
import { isRecord, refuse } from '../core/check.js';
import type { CodeOptions } from '../core/code.js';
import { describeError, messageOf } from '../core/errors.js';
import { longestFirst, secretsIn } from '../core/secrets.js';
import type { ToolOutcome } from '../core/steps.js';
import { redact } from '../core/text.js';
import { commandFor, languageOf } from './languages.js';
import { Output } from './output.js';
import { type Review, reviewTurn, verify } from './review.js';
import { LimitExceeded } from './sandbox/limits.js';
import { openSandbox } from './sandbox/open.js';
import { realPath } from './sandbox/paths.js';
import type { BlockNotes } from './turn.js';
import { changesBetween, workspaceAt } from './workspace.js';

/** Holds nothing that needs closing. */
export interface CodeSession {
  /** Runs `{ language, code }`. Never rejects, and resolves promptly on abort. */
  execute(args: unknown, signal: AbortSignal): Promise<ToolOutcome>;
  /** The same for a line of bash, with no account of what it changed. */
  runCommand(command: string, signal: AbortSignal): Promise<ToolOutcome>;
  review: Review;
  /** The review with no guards and no pace signals, which read blocks. */
  verify: Review;
}

export interface Surroundings {
  ledgerPath?: string;
  /** Kept from blocks, and hidden in what they print. They grow as engines join the tree. */
  keys(): readonly string[];
}

type Ran = ToolOutcome & { exitCode?: number };

const DEFAULT_TIMEOUT_MS = 120_000;

/** A block travels as one argument, and Linux allows 128 KiB. */
const MAX_CODE_BYTES = 120 * 1024;

/** Far past every pace limit, and small enough for a ledger row. */
const MAX_NOTED_CHANGES = 200;

export async function openCodeSession(options: CodeOptions, { ledgerPath, keys }: Surroundings): Promise<CodeSession> {
  const { sandbox = 'workspace', env = {}, limits, timeoutMs = DEFAULT_TIMEOUT_MS } = options;
  const given = resolve(options.workspace ?? '.');
  const root = realPath(given);
  if (!root || !statSync(root).isDirectory())
    refuse(`code.workspace must be a folder that exists, and ${given} is not.`);
  const readable = (options.readable ?? []).flatMap((path, index) => [
    realPath(path) ?? refuse(`code.readable[${index}] must exist, and ${resolve(path)} does not.`),
    resolve(path),
  ]);
  if (readable.includes('/')) refuse('code.readable cannot hold the root folder. Name the folders that blocks need.');
  const ledger = ledgerPath && realPath(ledgerPath);
  const givenSecrets = secretsIn(Object.entries(env));
  const secrets = () => longestFirst([...keys(), ...givenSecrets]);
  const runner = await openSandbox(sandbox, {
    workspace: root,
    readable,
    commits: options.commits,
    env,
    limits,
    ledgerPath: ledger,
    secrets: keys,
  });
  const workspace = workspaceAt(root, ledger);

  async function run(argv: string[], repositories: string[], signal: AbortSignal): Promise<Ran> {
    const output = new Output();
    const report = (status: string) => `${status}\n${output.text(secrets()) || '(no output)'}`;
    const stop = new AbortController();
    const abort = () => stop.abort();
    const timer = deadline(timeoutMs, abort);
    signal.addEventListener('abort', abort);
    try {
      signal.throwIfAborted();
      const exitCode = await runner({ argv, output, repositories, signal: stop.signal });
      return { content: report(`Exit code ${exitCode}`), exitCode, ...(exitCode !== 0 && { failure: 'exit' }) };
    } catch (error) {
      if (signal.aborted) return { content: report('Cancelled'), failure: 'cancelled' };
      if (stop.signal.aborted) return { content: report(`Timed out after ${timeoutMs} ms`), failure: 'timeout' };
      if (error instanceof LimitExceeded) return { content: report(error.message), failure: 'limit' };
      const message = redact(messageOf(error), secrets());
      const { name, code } = describeError(error);
      return { content: `The sandbox failed: ${message}`, failure: 'sandbox', error: { name, code, message } };
    } finally {
      timer.clear();
      signal.removeEventListener('abort', abort);
    }
  }

  const scan = (signal: AbortSignal) => abortable(workspace.scan(), signal).catch(() => undefined);

  async function execute(args: unknown, signal: AbortSignal): Promise<ToolOutcome> {
    const argv = commandOf(args);
    if (typeof argv === 'string') return { content: argv, failure: 'bad_arguments', notes: { changes: [] } };
    // Scan again before each block, so that changes that others made since the last one are not attributed to this one.
    const before = await scan(signal);
    const { exitCode, ...outcome } = await run(argv, before?.repositories ?? [], signal);
    const after = signal.aborted ? undefined : await scan(signal);
    const changes = before && after && changesBetween(before, after)?.slice(0, MAX_NOTED_CHANGES);
    const notes: BlockNotes = { ...(exitCode !== undefined && { exitCode }), ...(changes && { changes }) };
    return { ...outcome, notes };
  }

  async function runCommand(code: string, signal: AbortSignal): Promise<ToolOutcome> {
    const argv = commandOf({ language: 'bash', code }, 'a command');
    if (typeof argv === 'string') return { content: argv, failure: 'bad_arguments' };
    return run(argv, (await scan(signal))?.repositories ?? [], signal);
  }

  async function runCheck(command: string, signal: AbortSignal): Promise<ToolOutcome> {
    const outcome = await runCommand(command, signal);
    return { ...outcome, content: `$ ${redact(command, secrets())}\n${outcome.content}` };
  }

  return {
    execute,
    runCommand,
    review: (request, signal) => reviewTurn(options, runCheck, request, signal),
    verify: ({ at }, signal) => verify(options, runCheck, at, signal),
  };
}

/** The command, or else what to tell the model. */
function commandOf(args: unknown, what = 'a block'): string[] | string {
  const { language: tag, code } = isRecord(args) ? args : ({} as Record<string, unknown>);
  const language = typeof tag === 'string' && languageOf(tag);
  if (!language || typeof code !== 'string') {
    return 'Nothing ran. There are no tools to call here: write a fenced block tagged bash, python, node or tsx.';
  }
  if (code.includes('\0')) return `Nothing ran: ${what} cannot hold a NUL character. Write it as an escape.`;
  if (Buffer.byteLength(code) > MAX_CODE_BYTES) {
    return `Nothing ran: ${what} can hold ${MAX_CODE_BYTES / 1024} KiB at most. Split it into smaller ones.`;
  }
  return commandFor(language, code);
}
