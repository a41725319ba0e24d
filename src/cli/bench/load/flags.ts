// The flags of a load test, and parsers for their values.
import { InvalidArgumentError } from 'commander';
import { LATENCIES, SHARES } from '../../../bench/load/point.js';
import type { Slo } from '../../../bench/load/verdict.js';
import type { Point } from '../../../bench/point.js';
import { duration } from '../../flags.js';
import type { EngineFlags } from '../../run/record.js';

export interface LoadFlags
  extends Pick<EngineFlags, 'config' | 'model' | 'baseUrl' | 'api' | 'budget' | 'budgetTokens'> {
  prompts?: string;
  prompt?: string;
  concurrency: number[];
  rate?: number[];
  duration: number;
  warmup?: number;
  grace?: number;
  slo?: Slo[];
  repeat: number;
  compare?: string;
  threads?: number;
  /** Set when the scripted model stands in for the user's. */
  scripted?: Omit<Point, 'engines' | 'threads'> & { rounds: number };
  dir?: string;
  svg?: string;
  json?: boolean;
}

/** Every task's timings are kept until its point ends. */
const MAX_PERIOD_MS = 3_600_000;
const MAX_RATE = 10_000;

export function period(minMs: number): (text: string) => number {
  return (text) => {
    const ms = /^(0|\d{1,12} ?ms)$/.test(text.trim()) ? Number.parseInt(text, 10) : duration(text);
    if (ms >= minMs && ms <= MAX_PERIOD_MS) return ms;
    throw new InvalidArgumentError(`Give a time from ${minMs}ms to 1h.`);
  };
}

export function rate(text: string): number {
  const value = /^(\d+|\d*\.\d+)$/.test(text.trim()) ? Number(text) : 0;
  if (value > 0 && value <= MAX_RATE) return value;
  throw new InvalidArgumentError(`Give tasks a second, above 0 and up to ${MAX_RATE}, such as 0.5 or 20.`);
}

export function slos(text: string, earlier: Slo[] = []): Slo[] {
  const parsed = text.split(',').map((part) => {
    const [, metric = '', percentile = '', amount, unit] =
      /^(\w+):(\w+)=(\d+(?:\.\d+)?)(ms|s)?$/.exec(part.trim()) ?? [];
    if (Object.hasOwn(LATENCIES, metric) && Object.hasOwn(SHARES, percentile))
      return { metric, percentile, ms: Number(amount) * (unit === 's' ? 1000 : 1) } as Slo;
    const [metrics, percentiles] = [LATENCIES, SHARES].map((names) => Object.keys(names).join(', '));
    throw new InvalidArgumentError(
      `Give a latency (${metrics}), a percentile (${percentiles}) and milliseconds, as in ttft:p95=500.`,
    );
  });
  return [...earlier, ...parsed];
}
