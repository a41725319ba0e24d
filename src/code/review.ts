import { type Awaitable, abortable } from '../core/async.js';
import type { CodeOptions, TableChanges } from '../core/code.js';
import type { Logger } from '../core/logger.js';
import { failure } from '../core/result.js';
import type { Step, ToolOutcome, Verdict } from '../core/steps.js';
import { GUARDS } from './guards.js';
import { PACE } from './pace.js';
import { readTurn, type Turn } from './turn.js';

interface ReviewRequest {
  /** After a round that ran code, after a reply with no runnable block, or when a single turn ends after its blocks. */
  at: 'round' | 'reply' | 'last';
  /** The call's finished steps, in order. */
  steps: readonly Step[];
  expectsOutput: boolean;
}

/** Resolves with nothing when there is no objection. Never rejects: an abort ends the call `cancelled`. */
export type Review = (request: ReviewRequest, signal: AbortSignal) => Promise<Verdict | undefined>;

const MAX_CONTINUES = 3;

const CONTINUE =
  'The output limit cut your reply short, and a block that is cut off does not run. Go on. Send an unfinished block again from its start, in smaller pieces.';

export function reviewer(
  options: CodeOptions,
  runCommand: (command: string, signal: AbortSignal) => Promise<ToolOutcome>,
  logger: Logger | undefined,
): Review {
  const guards = withChanges(GUARDS, options.guards);
  const pace = withChanges(PACE, options.pace);

  async function ask<T>(name: string, question: () => Awaitable<T>, signal: AbortSignal): Promise<T | undefined> {
    try {
      return await abortable(question(), signal);
    } catch (err) {
      if (!signal.aborted) logger?.error({ err }, `${name} threw`);
      return undefined;
    }
  }

  /** A stop in any row comes before a nudge in any. */
  async function readPace(rows: typeof pace, turn: Turn, signal: AbortSignal): Promise<Verdict | undefined> {
    let due: Verdict | undefined;
    for (const [name, { count, nudge, stop, text = '', status = 'stalled' }] of rows) {
      const value = (await ask(`code.pace.${name}.count`, () => count(turn), signal)) ?? 0;
      if (stop && value >= stop)
        return { end: { status, reason: `The pace signal '${name}' reached its limit of ${stop}.` } };
      if (nudge && value >= nudge && turn.timesTold(name, text) === 0) due ??= { nudge: name, text };
    }
    return due;
  }

  async function readGuards(turn: Turn, signal: AbortSignal): Promise<Verdict | undefined> {
    for (const [name, { when, text }] of guards) {
      if (turn.timesTold(name, text) > 0) continue;
      if (await ask(`code.guards.${name}.when`, () => when(turn), signal)) return { nudge: name, text };
    }
    return undefined;
  }

  /** What went wrong, if the user's check did not pass. */
  async function verify(signal: AbortSignal): Promise<string | undefined> {
    const outcome = options.verify === undefined ? undefined : await runCommand(options.verify, signal);
    return outcome?.failure && outcome.content;
  }

  async function objectToEnding(turn: Turn, signal: AbortSignal): Promise<Verdict | undefined> {
    const objection = askToContinue(turn) ?? (await readGuards(turn, signal));
    if (objection) return objection;
    const report = await verify(signal);
    return report ? { nudge: 'verify', text: `The work is not done until this check passes.\n${report}` } : undefined;
  }

  async function judge(at: ReviewRequest['at'], turn: Turn, signal: AbortSignal): Promise<Verdict | undefined> {
    if (at === 'last') {
      const report = await verify(signal);
      if (!report) return undefined;
      return {
        end: failure({ name: 'RookeryError', code: 'verify_failed', message: `code.verify did not pass.\n${report}` }),
      };
    }
    const objection = at === 'round' ? askToContinue(turn) : await objectToEnding(turn, signal);
    if (at === 'reply' && !objection) return undefined;
    // A model that only ever talks runs no code, and `verify` objects without limit, so `rounds` is read then too.
    const paced = await readPace(at === 'round' ? pace : pace.filter(([name]) => name === 'rounds'), turn, signal);
    return paced && 'end' in paced ? paced : (objection ?? paced);
  }

  return async ({ at, steps, expectsOutput }, signal) => {
    const verdict = await judge(at, readTurn(steps, expectsOutput), signal);
    return signal.aborted ? { end: { status: 'cancelled', reason: 'The call was cancelled.' } } : verdict;
  };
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
