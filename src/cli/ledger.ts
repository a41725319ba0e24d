import { Option } from 'commander';
import { refuse } from '../core/check.js';
import { RookeryError } from '../core/errors.js';
import { pathOf, runIdOf } from '../core/ids.js';
import type { LedgerHandle } from '../ledger/open.js';
import { checkLedger, defaultLedger, describeTarget, fileOf } from '../ledger/target.js';
import { shellWord } from './terminal/text.js';

export interface LedgerFlags {
  ledger?: string;
}

export function ledgerOption(): Option {
  return new Option(
    '--ledger <path|url>',
    'a file or a postgres:// URL (default: $ROOKERY_LEDGER, or .rookery/ledger.db)',
  );
}

export function ledgerOf({ ledger }: LedgerFlags): string {
  const target = ledger ?? defaultLedger();
  checkLedger(target, ledger === undefined ? 'ROOKERY_LEDGER' : '--ledger');
  return target;
}

/** Opens a ledger that must already exist, unless told to `create` it, for as long as `use` takes. Other processes may be writing to it. */
export async function withLedger<T>(
  flags: LedgerFlags,
  use: (ledger: LedgerHandle) => Promise<T>,
  { create = false } = {},
): Promise<T> {
  const { openLedger } = await import('../ledger/open.js');
  const ledger = await openLedger(ledgerOf(flags), { thread: false, create });
  try {
    return await use(ledger);
  } finally {
    await ledger.close();
  }
}

/** The id that `given` means: itself, or that of the one engine or item whose names, unescaped, spell it. */
export async function idFor(ledger: LedgerHandle, given: string): Promise<string> {
  const runId = runIdOf(given);
  if (given === runId || (await ledger.call('node', { id: given }))) return given;
  const { nodes } = await ledger.call('inspect', { runId, limit: 1 });
  const ids = nodes.map(({ id }) => id).filter((id) => pathOf(id) === given);
  if (ids.length > 1) refuse(`${given} could mean ${ids.join(' or ')}: give one of those.`);
  return ids[0] ?? given;
}

/** Like `idFor`, for a run or an engine that must exist. */
export async function knownId(ledger: LedgerHandle, given: string): Promise<string> {
  const id = await idFor(ledger, given);
  if (await ledger.call('node', { id })) return id;
  throw noSuchRun(given);
}

export function noSuchRun(id: string): RookeryError {
  return new RookeryError('not_found', `There is no run named ${id}: \`rookery runs\` lists them.`);
}

/** A command to print, which reaches the same ledger when it is copied. */
export type Hint = (...words: string[]) => string;

export function hintFor(flags: LedgerFlags): Hint {
  const target = ledgerOf(flags);
  // A URL may hold a password, which is not to be printed.
  const place = fileOf(target) ?? (describeTarget(target) === target ? target : 'URL');
  // A command that leaves a hidden URL to the environment can at least be pasted into the same shell.
  const named = flags.ledger !== undefined || (Boolean(process.env.ROOKERY_LEDGER) && place !== 'URL');
  // What npx or an npm script started need not be on the PATH.
  const program = process.env.npm_lifecycle_event ? ['npx', 'rookery'] : ['rookery'];
  return (...words) => [...program, ...words, ...(named ? ['--ledger', place] : [])].map(shellWord).join(' ');
}
