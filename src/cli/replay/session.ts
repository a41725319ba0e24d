// `rookery replay`: many runs at once, on one scratch runtime.
import { refuse } from '../../core/check.js';
import { describeError } from '../../core/errors.js';
import type { RecordedNode } from '../../ledger/recording.js';
import { isFile, sourcesIn } from '../../replay/source.js';
import { openStage } from '../../replay/stage.js';
import { EXIT } from '../exit.js';
import { type LedgerFlags, ledgerOf } from '../ledger.js';
import { DEFAULT_BUDGET_USD } from '../run/options.js';
import { fit, roomIn } from '../terminal/layout.js';
import { Screen } from '../terminal/screen.js';
import { outJson, outLines } from '../terminal/streams.js';
import { type Choice, castFor } from './casting.js';
import { type Entry, entryLines, progressLine, totalLines, totalsOf } from './report.js';

export interface ReplayFlags extends LedgerFlags, Choice {
  last?: number;
  recorded?: boolean;
  budget?: number | 'none';
  budgetTokens?: number;
  concurrency?: number;
  json?: boolean;
}

const DEFAULT_CONCURRENCY = 8;

async function runsMeant(given: string[], { agent, last }: ReplayFlags, sources: ReturnType<typeof sourcesIn>) {
  if (last === undefined)
    return given.length > 0 ? [...new Set(given)] : refuse('Name the runs to replay, or give --agent NAME --last N.');
  if (agent === undefined || given.length > 0) refuse('--last takes --agent, and no run ids.');
  const found = await (await sources.ledger()).call('conversations', { agent, limit: last });
  return found.length > 0
    ? found.map(({ id }) => id)
    : refuse(`The ledger has no conversation of an agent named ${agent}.`);
}

export async function replayRuns(given: string[], flags: ReplayFlags): Promise<void> {
  const screen = new Screen();
  // What a config file logs must not get into the report.
  screen.captureConsole();
  const { recorded, budget: usd, budgetTokens: tokens, concurrency = DEFAULT_CONCURRENCY } = flags;
  const cast = await castFor(flags);
  await using sources = sourcesIn(ledgerOf(flags));
  const runs = await runsMeant(given, flags, sources);
  const { threads, limits, logger } = cast.runtime;
  const isDefault = (usd ?? tokens) === undefined;
  const budget = isDefault ? { usd: DEFAULT_BUDGET_USD, isDefault } : { usd: usd === 'none' ? undefined : usd, tokens };
  const stage = await openStage({ hasModels: !recorded, budget, threads, limits, logger });
  await using _ = stage.runtime;

  async function replayOne(source: string): Promise<Entry> {
    try {
      const recording = await sources.read(source);
      const casting = await cast.castingFor(recording.nodes[0] as RecordedNode, !isFile(source), stage.runtime);
      return { source, ...(await stage.replay(recording, casting)) };
    } catch (error) {
      const { code, message } = describeError(error);
      return { source, error: { code, message } };
    }
  }

  const entries: Entry[] = [];
  const done: Entry[] = [];
  if (screen.live) screen.show(() => [fit(progressLine(done, runs.length), screen.width)]);
  const queue = runs.entries();
  async function work(): Promise<void> {
    for (const [index, source] of queue) {
      entries[index] = await replayOne(source);
      done.push(entries[index]);
    }
  }
  await Promise.all(Array.from({ length: concurrency }, work));
  screen.show(undefined);

  const totals = totalsOf(entries);
  if (flags.json) outJson({ same: totals.same === totals.runs, totals, runs: entries });
  else outLines([...entries.flatMap((entry) => entryLines(entry, roomIn(process.stdout))), ...totalLines(entries)]);
  const { errors, overBudget, different } = totals;
  process.exitCode =
    errors > 0 ? EXIT.usage : overBudget > 0 ? EXIT.paused : different > 0 ? EXIT.other : EXIT.completed;
}
