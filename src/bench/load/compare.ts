// Compares a load test with an earlier one.
import { z } from 'zod';
import { HEADLINES, type Headline, headlinesOf, type LoadPoint, recordOf } from './point.js';

const figure = z
  .number()
  .nullable()
  .transform((value) => value ?? Number.NaN);
const latency = z.object({ p95: figure });
const earlierPoint = z.object({
  concurrency: z.number(),
  rate: z.number().optional(),
  tasksPerSecond: figure,
  outputTokensPerSecond: figure,
  ttftMs: latency,
  interTokenMs: latency,
  taskMs: latency,
  spread: z.object(recordOf(HEADLINES, () => z.object({ min: figure, max: figure }))).optional(),
});

export type EarlierPoint = z.infer<typeof earlierPoint>;
type Level = { concurrency?: number; rate?: number };

export interface ReplayDifference extends Pick<LoadPoint, 'concurrency' | 'rate'> {
  figure: Headline;
  before: number;
  after: number;
  /** `null` if neither test was repeated, so that there is no spread to judge by. */
  beyondSpread: boolean | null;
}

/** Returns undefined if this is not a load test's report. */
export function earlierPoints(report: unknown): EarlierPoint[] | undefined {
  return z.object({ points: z.array(earlierPoint) }).safeParse(report).data?.points;
}

export function isSameLoad(one: Level, other: Level): boolean {
  return one.rate === other.rate && (one.rate !== undefined || one.concurrency === other.concurrency);
}

/**
 * A difference counts if it is more than the two spreads together. Asking only that the ranges do not overlap would
 * find one by chance in a tenth of all pairs of three runs. A test that was not repeated borrows the other's spread.
 */
export function compare(earlier: EarlierPoint[], points: LoadPoint[]): ReplayDifference[] {
  return points.flatMap((point) => {
    const old = earlier.find((candidate) => isSameLoad(candidate, point));
    if (!old) return [];
    return HEADLINES.flatMap((name) => {
      const [before, after] = [headlinesOf(old)[name], headlinesOf(point)[name]];
      if (!Number.isFinite(before + after)) return [];
      const [one, other = one] = [old, point].flatMap(({ spread }) =>
        spread ? spread[name].max - spread[name].min : [],
      );
      const beyondSpread = one === undefined || other === undefined ? null : Math.abs(after - before) > one + other;
      return { concurrency: point.concurrency, rate: point.rate, figure: name, before, after, beyondSpread };
    });
  });
}
