// From the tasks of a run to its figures, and from repeated runs to one point.
import { sumUsage } from '../../core/usage.js';
import { percentile } from '../timing.js';
import {
  HEADLINES,
  headlinesOf,
  LATENCIES,
  type Load,
  type LoadPoint,
  percentilesBy,
  recordOf,
  SHARES,
} from './point.js';
import type { Request, Sample } from './tasks.js';

/** The time that is measured, in readings of `performance.now()`. */
export interface Window {
  from: number;
  to: number;
}

const sum = <T>(items: T[], of: (item: T) => number | undefined) =>
  items.reduce((all, item) => all + (of(item) ?? 0), 0);
const usageOf = (samples: Sample[]) => sumUsage(samples.flatMap(({ requests }) => requests.map(({ usage }) => usage)));
const waitOf = ({ queuedMs = 0, budgetWaitMs = 0 }: Request) => queuedMs + budgetWaitMs;
const percentilesOf = (values: number[]) => percentilesBy((name) => percentile(values, SHARES[name]));

/** Under a rate, a task's first token is timed from when the task was due, so that no backlog can hide. */
function firstTokens({ requests, dueAt, startedAt }: Sample, fromDue: boolean): number[] {
  return requests.flatMap((request, index) => {
    if (request.firstTokenMs === undefined) return [];
    return request.firstTokenMs + (fromDue && index === 0 ? startedAt - dueAt + waitOf(request) : 0);
  });
}

/** The mean gap within one reply. */
function interToken({ usage, error, firstTokenMs, replyMs }: Request): number | [] {
  if (error || firstTokenMs === undefined || replyMs === undefined || usage.outputTokens < 2) return [];
  return (replyMs - firstTokenMs) / (usage.outputTokens - 1);
}

/** Throughput is of the tasks that ended in the window. Latency is of those that began in it, however late they ended. */
export function pointOf(load: Load, samples: Sample[], { from, to }: Window, busy: number): LoadPoint {
  const seconds = (to - from) / 1000;
  const ended = samples.filter(({ status, endedAt }) => status === 'completed' && endedAt > from && endedAt <= to);
  const begun = samples.filter(({ dueAt }) => dueAt >= from && dueAt <= to);
  const completed = begun.filter(({ status }) => status === 'completed');
  const requests = begun.flatMap((sample) => sample.requests);
  const requestMs = sum(requests, (request) => waitOf(request) + (request.replyMs ?? 0)) || 1;
  const taskMsInWindow = sum(samples, ({ dueAt, endedAt }) =>
    Math.max(0, Math.min(endedAt, to) - Math.max(dueAt, from)),
  );
  const { costUsd, unpriced } = usageOf(begun);
  const everyRequest = samples.flatMap((sample) => sample.requests);
  return {
    ...(load.rate === undefined ? load : { ...load, concurrency: taskMsInWindow / (to - from) }),
    tasksPerSecond: ended.length / seconds,
    outputTokensPerSecond: usageOf(ended).outputTokens / seconds,
    usdPerTask: unpriced || completed.length === 0 ? Number.NaN : costUsd / completed.length,
    completed: completed.length,
    failed: begun.filter(({ status }) => status === 'failed').length,
    unfinished: samples.filter(({ status }) => status === 'unfinished').length,
    failure: samples.find(({ reason }) => reason)?.reason,
    ttftMs: percentilesOf(begun.flatMap((sample) => firstTokens(sample, load.rate !== undefined))),
    interTokenMs: percentilesOf(requests.flatMap(interToken)),
    queuedMs: percentilesOf(requests.flatMap(({ queuedMs }) => queuedMs ?? [])),
    taskMs: percentilesOf(completed.map(({ dueAt, endedAt }) => endedAt - dueAt)),
    busy,
    queuedShare: sum(requests, ({ queuedMs }) => queuedMs) / requestMs,
    budgetShare: sum(requests, ({ budgetWaitMs }) => budgetWaitMs) / requestMs,
    total: {
      ...usageOf(samples),
      requests: everyRequest.length,
      failedRequests: everyRequest.filter(({ error }) => error).length,
    },
    runs: 1,
  };
}

/** The runs of one load, as one point. */
export function combine(runs: LoadPoint[]): LoadPoint {
  if (runs.length === 1) return runs[0] as LoadPoint;
  const measured = (of: (run: LoadPoint) => number) => runs.map(of).filter(Number.isFinite);
  const median = (of: (run: LoadPoint) => number) => {
    const values = measured(of).sort((a, b) => a - b);
    const middle = (values.length - 1) / 2;
    return ((values[Math.floor(middle)] ?? Number.NaN) + (values[Math.ceil(middle)] ?? Number.NaN)) / 2;
  };
  const figures = ['concurrency', 'tasksPerSecond', 'outputTokensPerSecond', 'usdPerTask'] as const;
  return {
    rate: runs[0]?.rate,
    ...recordOf([...figures, 'busy', 'queuedShare', 'budgetShare'], (name) => median((run) => run[name])),
    ...recordOf(['completed', 'failed', 'unfinished', 'runs'], (name) => sum(runs, (run) => run[name])),
    ...recordOf(Object.values(LATENCIES), (name) => percentilesBy((rank) => median((run) => run[name][rank]))),
    failure: runs.find(({ failure }) => failure)?.failure,
    total: {
      ...sumUsage(runs.map(({ total }) => total)),
      ...recordOf(['requests', 'failedRequests'], (name) => sum(runs, ({ total }) => total[name])),
    },
    spread: recordOf(HEADLINES, (name) => {
      const values = measured((run) => headlinesOf(run)[name]);
      return { min: percentile(values, 0), max: percentile(values, 1) };
    }),
  };
}
