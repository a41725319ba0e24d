// What a batch says on stderr, while it runs and at its end.
import { plural } from '../../core/text.js';
import { sumUsage } from '../../core/usage.js';
import type { Tally } from '../../items/progress.js';
import type { BatchProgress } from '../../items/types.js';
import type { RunSummary } from '../../ledger/views.js';
import type { Hint } from '../ledger.js';
import { cost, time, tokens } from '../terminal/format.js';
import { fit } from '../terminal/layout.js';
import type { Screen } from '../terminal/screen.js';
import { oneLine } from '../terminal/text.js';
import { reasonLines } from '../views/runs.js';
import type { Entry } from './input.js';
import { type Counts, OUTCOMES } from './output.js';
import type { Choice } from './plan.js';

/** How often a log, which cannot be redrawn, gets a line. */
const LOG_MS = 10_000;

function progressLine({ total, done, replayed, failed, degraded, usage, etaMs }: BatchProgress): string {
  const facts = [
    `${done}/${total} rows`,
    replayed > 0 && `${replayed} from before`,
    failed > 0 && `${failed} failed`,
    degraded > 0 && `${degraded} degraded`,
    cost(usage),
    etaMs && `${time(etaMs)} left`,
  ];
  return facts.filter(Boolean).join(' · ');
}

/** Shows the batch's progress. Returns a function that stops showing it. */
export function showProgress(screen: Screen, id: string, tally: Tally): () => void {
  const line = () => `${oneLine(id)} · ${progressLine(tally.progress)}`;
  if (screen.live) {
    screen.show(() => [fit(line(), screen.width)]);
    return () => screen.show(undefined);
  }
  screen.print(line());
  const timer = setInterval(() => screen.print(line()), LOG_MS).unref();
  return () => clearInterval(timer);
}

/** From the mean of the sample's finished rows, whichever command ran them. */
export async function forecast(sample: AsyncIterable<Entry>, rest: number, concurrency: number): Promise<string[]> {
  let [count, activeMs, usage] = [0, 0, sumUsage([])];
  for await (const { stored } of sample) {
    if (stored?.status !== 'completed' && stored?.status !== 'failed') continue;
    count++;
    activeMs += stored.activeMs ?? 0;
    usage = sumUsage([usage, stored.usage]);
  }
  if (count === 0 || rest === 0) return [];
  const scaled = { ...usage };
  for (const name of ['inputTokens', 'outputTokens', 'costUsd'] as const) scaled[name] *= rest / count;
  scaled.inputTokens = Math.round(scaled.inputTokens);
  scaled.outputTokens = Math.round(scaled.outputTokens);
  const spend = `${tokens(scaled)} tokens (${cost(scaled)})`;
  const duration = time((activeMs / count) * Math.ceil(rest / concurrency));
  return [
    `The other ${plural(rest, 'row')} would take about ${spend} and ${duration}, at ${concurrency} at a time.`,
    'To run them, give the same command without --sample.',
  ];
}

export function endingLines(
  run: RunSummary,
  counts: Counts,
  choice: Choice,
  hint: Hint | undefined,
  width: number,
): string[] {
  const outcomes = OUTCOMES.filter((outcome) => counts[outcome] > 0).map((outcome) => `${counts[outcome]} ${outcome}`);
  const bad = (['failed', 'degraded'] as const).filter((outcome) => counts[outcome] > 0).join(',');
  const lines = [
    [oneLine(run.id), ...outcomes, `${tokens(run.usage)} tokens`, cost(run.usage)].join(' · '),
    ...reasonLines(run, width),
  ];
  if (!hint) return lines;
  if (run.status === 'budget_exceeded') {
    const lead = run.budget?.isDefault ? 'the default budget, or lift it with --budget none' : 'the budget';
    const flag = run.budget?.usd === undefined ? '--budget-tokens' : '--budget';
    lines.push(`To go on, raise ${lead}: ${hint('resume', run.id, flag, 'N')}`);
  } else if (counts.pending > 0) lines.push(`To go on: ${hint('resume', run.id)}`);
  // Without these, the command would run every other row as well.
  const { sample, only } = choice;
  const part = [...(sample ? ['--sample', String(sample)] : []), ...(only ? ['--only', only.join(',')] : [])];
  const redo = hint('map', '--id', run.id, '--redo', bad, ...part);
  if (bad) lines.push(`To try those again, with this prompt or another: ${redo}`);
  return lines;
}
