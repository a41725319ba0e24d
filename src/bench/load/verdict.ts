// Which point to use, and what kept the others from doing better.
import { LATENCIES, type LoadPoint, type Percentiles, SHARES } from './point.js';

/** A service-level objective: this percentile of this latency is at most so long. */
export interface Slo {
  metric: keyof typeof LATENCIES;
  percentile: keyof Percentiles;
  ms: number;
}

/** Once throughput is this near the peak, more concurrency adds little but latency. */
const NEAR_PEAK = 0.9;
/** An event loop starts to delay work at about this utilisation, well before 100%. */
const SATURATED = 0.85;
/** A wait that takes this share of the requests' time costs as much throughput as the verdict tolerates. */
const NOTABLE_WAIT = 1 - NEAR_PEAK;

/** A task that failed or never ended has no latency, and counts as too slow. */
export function meets(point: LoadPoint, slos: Slo[]): boolean {
  const lost = point.failed + point.unfinished;
  const inTime = point.completed / (point.completed + lost);
  return slos.every(
    ({ metric, percentile, ms }) => point[LATENCIES[metric]][percentile] <= ms && inTime >= SHARES[percentile],
  );
}

export function peakOf(points: LoadPoint[]): number {
  return Math.max(0, ...points.map(({ tasksPerSecond }) => tasksPerSecond));
}

/** The point of least concurrency that comes within 10% of the peak throughput and meets every objective. */
export function bestOf(points: LoadPoint[], slos: Slo[] = []): LoadPoint | undefined {
  const enough = peakOf(points) * NEAR_PEAK;
  return points
    .filter((point) => point.tasksPerSecond > 0 && point.tasksPerSecond >= enough && meets(point, slos))
    .sort((a, b) => a.concurrency - b.concurrency)[0];
}

export type Limit = 'process' | 'limiter' | 'budget';

/** What held a point back on Rookery's side, so that its figures are not the server's. */
export function limitsOf({ busy, queuedShare, budgetShare }: LoadPoint): Limit[] {
  const found = {
    process: busy >= SATURATED,
    limiter: queuedShare >= NOTABLE_WAIT,
    budget: budgetShare >= NOTABLE_WAIT,
  };
  return (['process', 'limiter', 'budget'] as const).filter((limit) => found[limit]);
}
