import { type Awaitable, abortable } from '../core/async.js';
import type { CodeOptions, TableChanges } from '../core/code.js';
import { messageOf } from '../core/errors.js';
import { failure } from '../core/result.js';
import type { Step, ToolOutcome, Verdict } from '../core/steps.js';
import { GUARDS } from './guards.js';
import { PACE } from './pace.js';
import { readTurn, type Turn } from './turn.js';

/** Runs one of the user's functions as a hook, and rejects if it gives no answer. */
export type Ask = <T>(hook: 'finishGuard' | 'paceSignal', question: () => Awaitable<T>) => Promise<T>;

interface ReviewRequest {
  /** After a round that ran code, after a reply with no runnable block, or when a single turn ends after its blocks. */
  at: 'round' | 'reply' | 'last';
  /** The call's finished steps, in order. */
  steps: readonly Step[];
  expectsOutput: boolean;
  ask: Ask;
}

/** Resolves with nothing when there is no objection. Rejects only as `ask` does: an abort ends the call `cancelled`. */
export type Review = (request: ReviewRequest, signal: AbortSignal) => Promise<Verdict | undefined>;

type RunCommand = (command: string, signal: AbortSignal) => Promise<ToolOutcome>;

const CANCELLED: Verdict = { end: { status: 'cancelled', reason: 'The call was cancelled.' } };

const MAX_CONTINUES = 3;

const CONTINUE =
  'The output limit cut your reply short, and a block that is cut off does not run. Go on. Send an unfinished block again from its start, in smaller pieces.';

export async function reviewTurn(
  options: CodeOptions,
  runCommand: RunCommand,
  { at, steps, expectsOutput, ask }: ReviewRequest,
  signal: AbortSignal,
): Promise<Verdict | undefined> {
  const turn = readTurn(steps, expectsOutput);
  const guards = withChanges(GUARDS, options.guards);
  const pace = withChanges(PACE, options.pace);

  function read<T>(hook: Parameters<Ask>[0], name: string, question: (turn: Turn) => Awaitable<T>): Promise<T> {
    const answer = ask(hook, async () => {
      try {
        return await question(turn);
      } catch (cause) {
        throw new Error(`${name}: ${messageOf(cause)}`, { cause });
      }
    });
    return abortable(answer, signal);
  }

  /** A stop in any row comes before a nudge in any. */
  async function readPace(rows: typeof pace): Promise<Verdict | undefined> {
    let due: Verdict | undefined;
    for (const [name, { count, nudge, stop, text = '', status = 'stalled' }] of rows) {
      const value = await read('paceSignal', `code.pace.${name}`, count);
      if (stop && value >= stop)
        return { end: { status, reason: `The pace signal '${name}' reached its limit of ${stop}.` } };
      if (nudge && value >= nudge && turn.timesTold(name, text) === 0) due ??= { nudge: name, text };
    }
    return due;
  }

  async function readGuards(): Promise<Verdict | undefined> {
    for (const [name, { when, text }] of guards) {
      if (turn.timesTold(name, text) > 0) continue;
      if (await read('finishGuard', `code.guards.${name}`, when)) return { nudge: name, text };
    }
    return undefined;
  }

  async function objectToEnding(): Promise<Verdict | undefined> {
    return askToContinue(turn) ?? (await readGuards()) ?? verify(options, runCommand, at, signal);
  }

  async function judge(): Promise<Verdict | undefined> {
    if (at === 'last') return verify(options, runCommand, at, signal);
    const objection = at === 'round' ? askToContinue(turn) : await objectToEnding();
    if (at === 'reply' && !objection) return undefined;
    // A model that only ever talks runs no code, and `verify` objects without limit, so `rounds` is read then too.
    const paced = await readPace(at === 'round' ? pace : pace.filter(([name]) => name === 'rounds'));
    return paced && 'end' in paced ? paced : (objection ?? paced);
  }

  const verdict = await judge().catch((error) => {
    if (!signal.aborted) throw error;
    return undefined;
  });
  return signal.aborted ? CANCELLED : verdict;
}

/** Runs `code.verify`, and returns a nudge or a failure if it does not pass. In tool mode this is the whole review. */
export async function verify(
  options: CodeOptions,
  runCommand: RunCommand,
  at: ReviewRequest['at'],
  signal: AbortSignal,
): Promise<Verdict | undefined> {
  if (options.verify === undefined) return undefined;
  const { failure: failed, content } = await runCommand(options.verify, signal);
  if (signal.aborted) return CANCELLED;
  if (!failed) return undefined;
  if (at !== 'last') return { nudge: 'verify', text: `The work is not done until this check passes.\n${content}` };
  const message = `code.verify did not pass.\n${content}`;
  return { end: failure({ name: 'RookeryError', code: 'verify_failed', message }) };
}

function askToContinue({ cut, timesTold }: Turn): Verdict | undefined {
  return cut && timesTold('continue', CONTINUE) < MAX_CONTINUES ? { nudge: 'continue', text: CONTINUE } : undefined;
}

/** The options check has made sure that a new row is whole. */
function withChanges<Row>(table: Record<string, Row>, changes: TableChanges<Row> = {}): [string, Row][] {
  if (changes === false) return [];
  const rows = new Map(Object.entries(table));
  for (const [name, change] of Object.entries(changes)) {
    const given = Object.entries(change || {}).filter(([, value]) => value !== undefined);
    if (change === false) rows.delete(name);
    else if (change) rows.set(name, { ...rows.get(name), ...Object.fromEntries(given) } as Row);
  }
  return [...rows];
}
