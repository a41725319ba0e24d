import { plural } from '../../core/text.js';
import { isSubmitted } from '../../ledger/jobs.js';
import { ROWS } from '../../ledger/members.js';
import type { RunSummary } from '../../ledger/views.js';
import { batchIn } from '../rows/record.js';
import { recordIn } from '../run/record.js';
import { cost, dateOf, fullName, markOf, tokens } from '../terminal/format.js';
import { fit, padEnd, roomIn, table, widest } from '../terminal/layout.js';
import { type Paint, paintFor } from '../terminal/paint.js';
import { oneLine } from '../terminal/text.js';

export function statusOf(status: string, paint: Paint): string {
  const { mark, colour } = markOf(status);
  return paint(colour, `${mark} ${status}`);
}

/** What the status alone would hide. */
export function caveatsOf(run: RunSummary): string {
  const caveats = [
    run.pendingApprovals > 0 && `${plural(run.pendingApprovals, 'approval')} pending`,
    run.batch?.failed
      ? `${run.batch.failed} failed`
      : run.worstOutcomeStatus === 'failed' && markOf(run.status).colour !== 'red' && 'part failed',
    run.degradedCount > 0 && `${run.degradedCount} degraded`,
  ];
  return caveats.filter(Boolean).join(', ');
}

export function sizeOf(run: RunSummary): string {
  const { batch, itemCount } = run;
  if (!batch?.total) return plural(run.engineCount, 'engine');
  if (run.purpose !== ROWS) return plural(batch.total, isSubmitted(run) ? 'job' : 'item');
  return `${itemCount < batch.total ? `${itemCount} of ` : ''}${plural(batch.total, 'row')}`;
}

/** Why a batch's rows failed or are degraded, the commonest first. */
export function reasonLines({ batch }: RunSummary, width: number): string[] {
  const { reasons = [], failed = 0, degraded = 0 } = batch ?? {};
  const rest = reasons.reduce((left, { count }) => left - count, failed + degraded);
  const rows = reasons.map(({ count, outcome, reason, example }) => [
    String(count),
    outcome,
    `${fit(oneLine(reason), width * 2)} (${count > 1 ? 'such as ' : ''}${fullName(example)})`,
  ]);
  return [...table(rows, [0]), ...(rest > 0 ? [`and ${rest} for other reasons`] : [])];
}

export function runsTable(runs: RunSummary[]): string[] {
  const paint = paintFor(process.stdout);
  const rows = runs.map((run) => [
    oneLine(run.id),
    `${statusOf(run.status, paint)} ${paint('yellow', caveatsOf(run).replace(/.+/, '($&)'))}`.trimEnd(),
    dateOf(run.createdAt),
    sizeOf(run),
    tokens(run.usage),
    cost(run.usage),
  ]);
  const lines = table([['RUN', 'STATUS', 'STARTED', 'SIZE', 'TOKENS', 'COST'], ...rows], [4, 5]);
  const used = widest(lines);
  const room = process.stdout.isTTY ? roomIn(process.stdout) - used - 2 : 60;
  const tasks = ['TASK', ...runs.map((run) => oneLine(recordIn(run)?.task ?? batchIn(run)?.flags.prompt ?? ''))];
  return lines.map((line, index) => {
    const whole = room < 8 ? line : `${padEnd(line, used)}  ${fit(tasks[index] ?? '', room)}`.trimEnd();
    return index === 0 ? paint('dim', whole) : whole;
  });
}
