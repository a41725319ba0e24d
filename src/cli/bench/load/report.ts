// A load test in words: a table, what to know when reading it, and the verdict.
import type { ReplayDifference } from '../../../bench/load/compare.js';
import type { Schedule } from '../../../bench/load/drive.js';
import type { Headline, Latency, LoadPoint } from '../../../bench/load/point.js';
import { bestOf, type Limit, limitsOf, meets, peakOf, type Slo } from '../../../bench/load/verdict.js';
import { describeMachine, type Machine } from '../../../bench/machine.js';
import { plural } from '../../../core/text.js';
import type { Usage } from '../../../core/usage.js';
import { cost, time, tokens } from '../../terminal/format.js';
import { table } from '../../terminal/layout.js';
import { oneLine } from '../../terminal/text.js';
import { figure } from '../labels.js';

export interface LoadReport extends Schedule {
  machine: Machine;
  target: string;
  slo: Slo[];
  points: LoadPoint[];
  best: LoadPoint | null;
  /** By the whole test, a point that was cut short included. */
  spent: Usage;
  comparison?: ReplayDifference[];
  /** Why the test ended early, if it did. */
  stopped?: string;
}

/** With fewer tasks, a p95 is just the slowest of them. */
const FEW_TASKS = 20;

const LIMITS: Record<Limit, [what: string, advice: string]> = {
  process: ["Rookery's own process", 'It had no time to spare: give it more --threads or cores, or lighter tools.'],
  limiter: ["Rookery's limiter", 'Requests waited under `limits`, or because the server had turned others away.'],
  budget: [
    'the budget',
    'Each call reserves its worst case, so they took turns: raise --budget, or set maxOutputTokens.',
  ],
};

const FIGURE_NAMES: Record<Headline, string> = {
  tasksPerSecond: 'tasks per s',
  outputTokensPerSecond: 'tokens per s',
  ttftP95Ms: 'TTFT p95, ms',
  interTokenP95Ms: 'ITL p95, ms',
  taskP95Ms: 'task p95, ms',
};

const percent = (share: number) => (Number.isFinite(share) ? `${Math.round(share * 100)}%` : '-');

export function loadName({ concurrency, rate }: { concurrency?: number; rate?: number }): string {
  return rate === undefined ? `concurrency ${concurrency}` : `rate ${rate}`;
}

export const sloName = ({ metric, percentile, ms }: Slo) => `${metric}:${percentile}=${ms}`;

type Column = [name: string, unit: string, cell: (point: LoadPoint) => string];

function latency(name: string, of: Latency, rank: 'p50' | 'p95'): Column {
  return [name, `${rank} ms`, (point) => figure(point[of][rank])];
}

function spreadOf({ spread, tasksPerSecond }: LoadPoint): string {
  return spread ? `±${percent((spread.tasksPerSecond.max - spread.tasksPerSecond.min) / 2 / tasksPerSecond)}` : '-';
}

function tableLines({ points, best, slo }: LoadReport): string[] {
  const when = (wanted: boolean, column: Column) => (wanted ? [column] : []);
  const byRate = points.some(({ rate }) => rate !== undefined);
  const columns: Column[] = [
    ...when(byRate, ['rate', 'per s', ({ rate }) => String(rate)]),
    ['at once', byRate ? 'mean' : '', ({ concurrency }) => (byRate ? figure(concurrency) : String(concurrency))],
    ['tasks', 'per s', (point) => figure(point.tasksPerSecond)],
    ...when(
      points.some(({ spread }) => spread),
      ['spread', '', spreadOf],
    ),
    ['tokens', 'per s', (point) => figure(point.outputTokensPerSecond)],
    latency('TTFT', 'ttftMs', 'p50'),
    latency('TTFT', 'ttftMs', 'p95'),
    latency('ITL', 'interTokenMs', 'p95'),
    latency('queued', 'queuedMs', 'p95'),
    latency('task', 'taskMs', 'p50'),
    latency('task', 'taskMs', 'p95'),
    [
      'cost',
      '$/task',
      ({ usdPerTask }) => (Number.isFinite(usdPerTask) ? String(Number(usdPerTask.toPrecision(2))) : '-'),
    ],
    ['failed', '', ({ failed }) => String(failed)],
    ['busy', '', ({ busy }) => percent(busy)],
    ...when(slo.length > 0, ['SLO', '', (point) => (meets(point, slo) ? 'met' : 'missed')]),
    ['', '', (point) => (point === best ? '← best' : '')],
  ];
  const head = [columns.map(([name]) => name), columns.map(([, unit]) => unit)];
  return table([...head, ...points.map((point) => columns.map(([, , cell]) => cell(point)))], [...columns.keys()]);
}

function comparisonLines(differences: ReplayDifference[]): string[] {
  if (differences.length === 0) return [];
  const rows = differences.map((difference) => {
    const { before, after, beyondSpread } = difference;
    const change = `${after > before ? '+' : ''}${percent(after === before ? 0 : after / before - 1)}`;
    const isBetter = after > before !== difference.figure.endsWith('Ms');
    const beyond = `${isBetter ? 'better' : 'worse'}, beyond the spread`;
    const finding = beyondSpread === null ? 'no spread known' : beyondSpread ? beyond : 'within the spread';
    return [loadName(difference), FIGURE_NAMES[difference.figure], figure(before), figure(after), change, finding];
  });
  const unsure = differences.some(({ beyondSpread }) => beyondSpread === null);
  const advice = unsure ? ['Give --repeat 3 to tell a difference from chance.'] : [];
  return ['', ...table([['', '', 'before', 'now', 'change', ''], ...rows], [2, 3, 4]), ...advice];
}

function notesOn({ points, spent, warmupMs }: LoadReport): string[] {
  const note = (applies: (point: LoadPoint) => boolean, text: string) => {
    const names = points.filter(applies).map(loadName);
    return names.length > 0 ? [`At ${names.join(', ')}: ${text}`] : [];
  };
  const failure = points.find((point) => point.failure)?.failure;
  return [
    ...Object.entries(LIMITS).flatMap(([limit, [what, advice]]) =>
      note((point) => limitsOf(point).includes(limit as Limit), `${what} was a limit. ${advice}`),
    ),
    ...note((point) => point.failure !== undefined, `tasks failed. The first: ${failure}`),
    ...note(
      (point) => !point.failure && point.total.failedRequests > point.unfinished,
      'requests failed, and were retried.',
    ),
    ...note((point) => point.unfinished > 0, 'tasks were cancelled unfinished. Give a longer --duration or --grace.'),
    ...note(
      ({ completed, runs }) => completed > 0 && completed / runs < FEW_TASKS,
      `under ${FEW_TASKS} tasks were timed, so the percentiles are rough.`,
    ),
    ...note(
      ({ rate, taskMs }) => rate !== undefined && taskMs.p50 > warmupMs,
      'tasks outlasted the warm-up. Either the server is falling behind, or the test needs a longer --warmup.',
    ),
    `The test used ${tokens(spent)} tokens (${cost(spent)}).`,
  ].map(oneLine);
}

function withoutBest({ points, slo }: LoadReport): string {
  const peak = peakOf(points);
  if (peak === 0) return 'none, since no throughput was measured.';
  const objectives = slo.map(sloName).join(' and ');
  const [within] = points.filter((point) => meets(point, slo)).sort((a, b) => b.tasksPerSecond - a.tasksPerSecond);
  if (!within) return `no load meets ${objectives}.`;
  const share = percent(within.tasksPerSecond / peak);
  return `no load near the peak meets ${objectives}. The fastest that does is ${loadName(within)}, at ${share} of the peak.`;
}

function withBest({ points, slo }: LoadReport, best: LoadPoint): string {
  const meeting = slo.length > 0 ? `, and meets ${slo.map(sloName).join(' and ')}` : '';
  const gives = `${loadName(best)} gives ${figure(best.tasksPerSecond)} tasks a second with a p95 of ${time(best.taskMs.p95 || 0)}${meeting}.`;
  const limit =
    limitsOf(best)[0] ?? limitsOf(points.find(({ concurrency }) => concurrency > best.concurrency) ?? best)[0];
  const isHighest = bestOf(points) === points.at(-1);
  const open = isHighest ? 'It is the most that was tried, so more may do better.' : 'More adds little but waiting.';
  const caveat = limit ? `The limit is ${LIMITS[limit][0]}, and not the server.` : open;
  const setting =
    best.rate === undefined ? `Use --concurrency ${best.concurrency}.` : `Start up to ${best.rate} tasks a second.`;
  return `${gives} ${caveat} ${setting}`;
}

export function verdictLine(report: LoadReport): string {
  const { best, stopped } = report;
  return `Verdict${stopped ? ' so far' : ''}: ${best ? withBest(report, best) : withoutBest(report)}`;
}

export function conditionsLine({ durationMs, warmupMs, points }: LoadReport): string {
  const runs = Math.max(1, ...points.map((point) => point.runs));
  const repeats = runs > 1 ? ` Figures are the medians of ${plural(runs, 'run')}.` : '';
  return `Each load is measured for ${time(durationMs)}, after a warm-up of ${time(warmupMs)}.${repeats}`;
}

export function reportLines(report: LoadReport): string[] {
  return [
    describeMachine(report.machine),
    oneLine(report.target),
    conditionsLine(report),
    ...(report.points.length > 0 ? ['', ...tableLines(report)] : []),
    ...comparisonLines(report.comparison ?? []),
    '',
    ...notesOn(report),
    verdictLine(report),
  ];
}
