import { plural } from '../../core/text.js';
import type { RunSummary } from '../../ledger/views.js';
import { recordIn } from '../run/record.js';
import { cost, markOf, tokens } from '../terminal/format.js';
import { fit, padEnd, roomIn, table, widest } from '../terminal/layout.js';
import { type Paint, paintFor } from '../terminal/paint.js';
import { oneLine } from '../terminal/text.js';

/** In local time. */
export function dateOf(at: number): string {
  return new Date(at - new Date(at).getTimezoneOffset() * 60_000).toISOString().slice(0, 16).replace('T', ' ');
}

export function statusOf(status: string, paint: Paint): string {
  const { mark, colour } = markOf(status);
  return paint(colour, `${mark} ${status}`);
}

/** What the status alone would hide. */
export function caveatsOf(run: RunSummary): string {
  const caveats = [
    run.pendingApprovals > 0 && `${plural(run.pendingApprovals, 'approval')} pending`,
    run.worstOutcomeStatus === 'failed' && markOf(run.status).colour !== 'red' && 'part failed',
    run.degradedCount > 0 && `${run.degradedCount} degraded`,
  ];
  return caveats.filter(Boolean).join(', ');
}

export function runsTable(runs: RunSummary[]): string[] {
  const paint = paintFor(process.stdout);
  const rows = runs.map((run) => [
    oneLine(run.id),
    `${statusOf(run.status, paint)} ${paint('yellow', caveatsOf(run).replace(/.+/, '($&)'))}`.trimEnd(),
    dateOf(run.createdAt),
    run.kind === 'engine' || run.itemCount === 0 ? plural(run.engineCount, 'engine') : plural(run.itemCount, 'item'),
    tokens(run.usage),
    cost(run.usage),
  ]);
  const lines = table([['RUN', 'STATUS', 'STARTED', 'SIZE', 'TOKENS', 'COST'], ...rows], [4, 5]);
  const used = widest(lines);
  const room = process.stdout.isTTY ? roomIn(process.stdout) - used - 2 : 60;
  const tasks = ['TASK', ...runs.map((run) => oneLine(recordIn(run)?.task ?? ''))];
  return lines.map((line, index) => {
    const whole = room < 8 ? line : `${padEnd(line, used)}  ${fit(tasks[index] ?? '', room)}`.trimEnd();
    return index === 0 ? paint('dim', whole) : whole;
  });
}
