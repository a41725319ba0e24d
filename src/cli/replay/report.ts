// What `rookery replay` prints.
import type { ErrorInfo } from '../../core/errors.js';
import { plural } from '../../core/text.js';
import { budgetOfAccount, sumUsage } from '../../core/usage.js';
import { ACCOUNT } from '../../replay/stage.js';
import type { Replay, ReplaySide } from '../../replay/types.js';
import { cost, fullName } from '../terminal/format.js';
import { fit } from '../terminal/layout.js';
import { oneLine, safeJson } from '../terminal/text.js';

/** `source` is the run's id or the file, as it was given. */
export type Entry = { source: string } & (Replay | { error: Pick<ErrorInfo, 'code' | 'message'> });

type Figures = Omit<ReplaySide, 'results'>;

const BAR_WIDTH = 20;

/** It spent the budget that all the runs share, so what it would have done is unknown. */
function ranOut(entry: Entry): boolean {
  return (
    'after' in entry &&
    entry.after.results.some(
      ({ status, reason }) => status === 'budget_exceeded' && reason?.startsWith(budgetOfAccount(ACCOUNT)),
    )
  );
}

export function totalsOf(entries: Entry[]) {
  const replays = entries.filter((entry) => 'after' in entry && !ranOut(entry)) as Replay[];
  const sum = (sides: ReplaySide[]): Figures => ({
    usage: sumUsage(sides.map(({ usage }) => usage)),
    rounds: sides.reduce((total, { rounds }) => total + rounds, 0),
    toolCalls: sides.reduce((total, { toolCalls }) => total + toolCalls, 0),
  });
  const same = replays.filter((each) => each.same).length;
  return {
    runs: entries.length,
    same,
    different: replays.length - same,
    overBudget: entries.filter(ranOut).length,
    errors: entries.filter((entry) => 'error' in entry).length,
    before: sum(replays.map(({ before }) => before)),
    after: sum(replays.map(({ after }) => after)),
  };
}

const change = (before: unknown, after: unknown) => (before === after ? `${before}` : `${before} → ${after}`);

function figuresLine(before: Figures, after: Figures): string {
  return [
    `tool calls ${change(before.toolCalls, after.toolCalls)}`,
    `rounds ${change(before.rounds, after.rounds)}`,
    `cost ${change(cost(before.usage), cost(after.usage))}`,
  ].join(' · ');
}

/** Of the first task whose ending has changed, or else the last task. */
function endingLine({ before, after }: Replay): string {
  const endings = (side: ReplaySide) =>
    side.results.map(({ status, outcome }) => [status, oneLine(outcome.reason ?? outcome.status)]);
  const [was, now] = [endings(before), endings(after)];
  const index = was.findIndex((ending, at) => ending.join() !== now[at]?.join());
  const [[oldStatus, oldOutcome] = [], [status, outcome] = []] = [was.at(index), now.at(index)];
  return `status ${change(oldStatus, status)} · outcome ${change(oldOutcome, outcome)}`;
}

export function entryLines(entry: Entry, width: number): string[] {
  const name = oneLine(entry.source);
  if ('error' in entry) return [`error      ${name}`, `  ${oneLine(entry.error.message)}`];
  if (ranOut(entry)) return [`unfinished ${name}`, '  The budget ran out.'];
  const facts = `${endingLine(entry)} · ${figuresLine(entry.before, entry.after)}`;
  const [first] = entry.differences;
  if (entry.same) return [`same       ${name}  ${facts}`];
  const lines = [`different  ${name}  ${facts}`];
  if (!first) return lines;
  const others =
    entry.differences.length > 1 ? ` (and ${plural(entry.differences.length - 1, 'later difference')})` : '';
  lines.push(
    `  ${fullName(first.engineId)}, task ${oneLine(first.taskId)}, step ${first.step}: ${oneLine(first.message)}${others}`,
  );
  for (const [mark, value] of [
    ['-', first.before],
    ['+', first.after],
  ])
    if (value !== undefined) lines.push(fit(`  ${mark} ${safeJson(value)}`, width));
  return lines;
}

export function totalLines(entries: Entry[]): string[] {
  const { runs, same, different, overBudget, errors, before, after } = totalsOf(entries);
  const counts = [
    `${same} same`,
    `${different} different`,
    overBudget > 0 && `${overBudget} unfinished`,
    errors > 0 && plural(errors, 'error'),
  ];
  return ['', `${plural(runs, 'run')}: ${counts.filter(Boolean).join(', ')} · ${figuresLine(before, after)}`];
}

export function progressLine(entries: Entry[], total: number): string {
  const filled = Math.floor((BAR_WIDTH * entries.length) / total);
  const { different, after } = totalsOf(entries);
  return `${'█'.repeat(filled).padEnd(BAR_WIDTH, '░')} ${entries.length}/${total} · ${different} different · ${cost(after.usage)}`;
}
