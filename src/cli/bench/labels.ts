// Points and figures in words, the same in the table and in the chart.
import type { Measured, Point, Workload } from '../../bench/point.js';
import { plural } from '../../core/text.js';

/** Two or three digits, which is all that a second run would repeat. */
export function figure(value: number): string {
  if (!Number.isFinite(value)) return '-';
  const digits = value < 1 ? 2 : value < 10 ? 1 : 0;
  return value.toLocaleString('en-US', { minimumFractionDigits: digits, maximumFractionDigits: digits });
}

/** What a sweep runs many of, and what it times. */
export function nounsOf({ posts }: Workload) {
  return posts === undefined ? { subject: 'engine', timed: 'round' } : { subject: 'conversation', timed: 'post' };
}

export function conditionsOf({
  latencyMs,
  tokensPerSecond,
  toolMs,
  faultRate,
  slots,
}: Omit<Point, 'engines' | 'threads'>): string {
  return [
    `Model latency ${latencyMs} ms`,
    tokensPerSecond ? `${tokensPerSecond} tokens a second` : 'replies all at once',
    toolMs ? `a module tool of ${toolMs} ms` : 'an instant inline tool',
    faultRate ? `${Number((faultRate * 100).toPrecision(6))}% faults` : 'no faults',
    ...(slots ? [plural(slots, 'slot')] : []),
  ].join(', ');
}

/** The points that differ only in engines and threads, under a title that says what they share. */
export function byConditions(points: Measured[]): [title: string, points: Measured[]][] {
  const titles = new Set(points.map(conditionsOf));
  return [...titles].map((title) => [title, points.filter((point) => conditionsOf(point) === title)]);
}
