// The plain data of a load test. A figure that could not be measured is NaN, which JSON writes as null.
import type { Usage } from '../../core/usage.js';

/** So many tasks kept going at once, or so many arriving each second. */
export type Load = { concurrency: number; rate?: undefined } | { rate: number };

export const SHARES = { p50: 0.5, p95: 0.95, p99: 0.99 };
export type Percentiles = Record<keyof typeof SHARES, number>;

/** By the name that `--slo` knows each by. */
export const LATENCIES = { ttft: 'ttftMs', interToken: 'interTokenMs', queued: 'queuedMs', task: 'taskMs' } as const;
export type Latency = (typeof LATENCIES)[keyof typeof LATENCIES];

/** The figures whose spread is kept, and that are compared between tests. */
export const HEADLINES = [
  'tasksPerSecond',
  'outputTokensPerSecond',
  'ttftP95Ms',
  'interTokenP95Ms',
  'taskP95Ms',
] as const;
export type Headline = (typeof HEADLINES)[number];

export interface LoadPoint extends Record<Latency, Percentiles> {
  /** Under a rate, the mean number of tasks that were going. */
  concurrency: number;
  rate?: number;
  tasksPerSecond: number;
  outputTokensPerSecond: number;
  usdPerTask: number;
  /** These two count the tasks that began while the point was being measured. */
  completed: number;
  failed: number;
  /** Cancelled at the end of the grace period. */
  unfinished: number;
  /** Why the first task to fail did. */
  failure?: string;
  /** The share of the time that the busiest thread of this process was at work, or that all the cores were. */
  busy: number;
  /** The shares of the model requests' time that went on waiting in Rookery's limiter, and for room in the budget. */
  queuedShare: number;
  budgetShare: number;
  /** All that the server was asked for, warm-up included, to set beside its own counters. */
  total: Usage & { requests: number; failedRequests: number };
  /** With more than one run, each figure above is their median, and each count their sum. */
  runs: number;
  spread?: Record<Headline, { min: number; max: number }>;
}

export type Figures = Pick<LoadPoint, 'tasksPerSecond' | 'outputTokensPerSecond'> &
  Record<'ttftMs' | 'interTokenMs' | 'taskMs', Pick<Percentiles, 'p95'>>;

export function headlinesOf(point: Figures): Record<Headline, number> {
  return {
    tasksPerSecond: point.tasksPerSecond,
    outputTokensPerSecond: point.outputTokensPerSecond,
    ttftP95Ms: point.ttftMs.p95,
    interTokenP95Ms: point.interTokenMs.p95,
    taskP95Ms: point.taskMs.p95,
  };
}

/** An object with a value for each of these keys. */
export function recordOf<Key extends string, T>(keys: readonly Key[], valueFor: (key: Key) => T): Record<Key, T> {
  return Object.fromEntries(keys.map((key) => [key, valueFor(key)])) as Record<Key, T>;
}

export function percentilesBy(valueFor: (name: keyof Percentiles) => number): Percentiles {
  return recordOf(['p50', 'p95', 'p99'], valueFor);
}
