import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { compare, earlierPoints } from '../../src/bench/load/compare.js';
import { arrivals } from '../../src/bench/load/drive.js';
import { combine, pointOf } from '../../src/bench/load/figures.js';
import { bestOf, limitsOf, meets } from '../../src/bench/load/verdict.js';
import { readMachine } from '../../src/bench/machine.js';
import { chartOf } from '../../src/cli/bench/load/chart.js';
import { slos } from '../../src/cli/bench/load/flags.js';
import { reportLines } from '../../src/cli/bench/load/report.js';
import { sumUsage } from '../../src/core/usage.js';

const WINDOW = { from: 1000, to: 3000 };
const flat = (ms) => ({ p50: ms, p95: ms, p99: ms });

function point(concurrency, tasksPerSecond, ms = 100, more = {}) {
  const empty = pointOf({ concurrency }, [], WINDOW, 0);
  return { ...empty, tasksPerSecond, completed: 100, ttftMs: flat(ms), taskMs: flat(2 * ms), ...more };
}

function report(points, objectives = [], more = {}) {
  const schedule = { warmupMs: 1000, durationMs: 2000, graceMs: 0 };
  const best = bestOf(points, objectives) ?? null;
  const given = { slo: objectives, points, best, spent: sumUsage([]) };
  return { machine: readMachine(), target: 'tiny', ...schedule, ...given, ...more };
}

const FULL_AT_8 = [point(1, 5), point(4, 20), point(8, 37), point(16, 40, 300), point(64, 39, 1500)];

describe('the figures of a run', () => {
  const usage = { inputTokens: 5, outputTokens: 11, cachedInputTokens: 0, costUsd: 0.5 };
  const request = { usage, queuedMs: 30, firstTokenMs: 100, replyMs: 300 };
  const sample = (dueAt, endedAt, more = {}) => {
    return { dueAt, startedAt: dueAt + 7, endedAt, status: 'completed', requests: [request], ...more };
  };
  const samples = [
    sample(0, 500),
    sample(500, 1500, { requests: [{ ...request, firstTokenMs: 9999 }] }),
    sample(1500, 2000),
    sample(2000, 2500, { status: 'failed', reason: 'No.', requests: [{ usage, queuedMs: 30, error: 'bad_request' }] }),
    sample(2500, 4500),
  ];

  test('count what ended in the window, and time what began in it', () => {
    expect(pointOf({ concurrency: 1 }, samples, WINDOW, 0)).toMatchObject({
      tasksPerSecond: 1,
      outputTokensPerSecond: 11,
      usdPerTask: 0.75,
      completed: 2,
      failed: 1,
      failure: 'No.',
      ttftMs: flat(100),
      interTokenMs: flat(20),
      queuedMs: flat(30),
      taskMs: { p50: 500, p95: 2000 },
      total: { outputTokens: 55, requests: 5, failedRequests: 1 },
    });
  });

  test('under a rate, time the first token from when the task was due', () => {
    expect(pointOf({ rate: 2 }, samples, WINDOW, 0)).toMatchObject({ rate: 2, concurrency: 1, ttftMs: flat(137) });
  });

  test('give no cost for a model with no price', () => {
    const unpriced = sample(1500, 2000, { requests: [{ usage: { ...usage, unpriced: true } }] });
    expect(pointOf({ concurrency: 1 }, [unpriced], WINDOW, 0).usdPerTask).toBeNaN();
  });
});

test('arrivals come at just the rate, with exponential gaps', () => {
  const draws = fc.sample(fc.noBias(fc.integer({ min: 1, max: 1e6 })), { seed: 1, numRuns: 4000 });
  const times = [...arrivals(2000, WINDOW, () => draws.pop() / 1e6)];
  const gaps = times.map((at, index) => at - (times[index - 1] ?? WINDOW.from));

  expect(times).toHaveLength(4000);
  expect(Math.min(...gaps)).toBeGreaterThanOrEqual(0);
  expect(times.at(-1)).toBeLessThanOrEqual(WINDOW.to);
  expect(gaps.filter((gap) => gap > 0.5).length / 4000).toBeCloseTo(1 / Math.E, 1);
});

describe('the verdict', () => {
  test.each([
    ['the least load near the peak', FULL_AT_8, '', 8, /^Verdict: concurrency 8 gives 37 .* Use --concurrency 8\.$/],
    [
      'a load that meets the objectives',
      FULL_AT_8,
      'ttft:p95=100,task:p50=0.2s',
      8,
      /meets ttft:p95=100 and task:p50=200/,
    ],
    ['that more may do better', FULL_AT_8.slice(0, 2), '', 4, /the most that was tried/],
    ['that no load meets the objective', FULL_AT_8, 'ttft:p99=99', undefined, /no load meets ttft:p99=99/],
    [
      'the fastest load that does',
      [point(4, 20), point(16, 40, 300)],
      'ttft:p95=100',
      undefined,
      /is concurrency 4, at 50%/,
    ],
    ['nothing when nothing completed', [point(1, 0)], '', undefined, /no throughput/],
    [
      "Rookery's process as the limit",
      [point(8, 37), point(16, 38, 100, { busy: 0.97 })],
      '',
      8,
      /own process, and not the server/,
    ],
    [
      'a rate',
      [point(1.5, 5, 100, { rate: 5 }), point(30, 5, 900, { rate: 9 })],
      '',
      1.5,
      /Start up to 5 tasks a second/,
    ],
  ])('names %s', (_, points, objectives, concurrency, line) => {
    const made = report(points, objectives ? slos(objectives) : []);
    expect(made.best?.concurrency).toBe(concurrency);
    expect(reportLines(made).at(-1)).toMatch(line);
  });

  test('counts lost tasks and missing figures against an objective', () => {
    const lossy = point(8, 37, 100, { failed: 4, unfinished: 4 });
    const objectives = ['ttft:p50=100', 'ttft:p95=100', 'interToken:p50=100'];
    expect(objectives.map((each) => meets(lossy, slos(each)))).toEqual([true, false, false]);
  });

  test("tells Rookery's waits from the server's", () => {
    const usage = sumUsage([]);
    const limits = (waits) => {
      const requests = [{ usage, replyMs: 100, ...waits }];
      const sample = { dueAt: 1500, startedAt: 1500, endedAt: 2000, status: 'completed', requests };
      return limitsOf(pointOf({ concurrency: 1 }, [sample], WINDOW, 0.5));
    };
    expect([{ queuedMs: 2 }, { queuedMs: 50 }, { budgetWaitMs: 50 }].map(limits)).toEqual([
      [],
      ['limiter'],
      ['budget'],
    ]);
  });
});

describe('repeated runs', () => {
  const runs = (...rates) => combine(rates.map((rate) => point(8, rate)));
  const saved = (...points) => earlierPoints(JSON.parse(JSON.stringify(report(points))));

  test('give the median, the range and the sum of the counts', () => {
    expect(runs(30, 50, 31)).toMatchObject({
      concurrency: 8,
      tasksPerSecond: 31,
      completed: 300,
      runs: 3,
      spread: { tasksPerSecond: { min: 30, max: 50 } },
    });
    expect(runs(30, 40).tasksPerSecond).toBe(35);
  });

  test.each([
    [[30, 31, 32], [33, 34, 35], false, 'within the spread'],
    [[30, 31, 32], [36, 37, 38], true, 'better, beyond the spread'],
    [[30], [20, 21, 22], true, 'worse, beyond the spread'],
    [[30], [60], null, 'no spread known'],
  ])('%j against %j are compared', (before, after, beyondSpread, words) => {
    const points = [point(1, 5), runs(...after)];
    const comparison = compare(saved(runs(...before), point(64, 9)), points);

    expect(comparison.filter(({ figure }) => figure === 'tasksPerSecond')).toMatchObject([
      { concurrency: 8, beyondSpread },
    ]);
    expect(reportLines(report(points, [], { comparison })).find((line) => line.includes('tasks per s'))).toContain(
      words,
    );
  });
});

describe('the chart', () => {
  test('marks the knee over its point, and keeps a name as text', () => {
    const chart = chartOf(report(FULL_AT_8, slos('ttft:p95=500'), { target: '<script>&' }));
    const knees = [...chart.matchAll(/class="knee" d="M(\d+)/g)].map(([, x]) => x);

    expect(knees).toHaveLength(3);
    expect(knees).toEqual([...chart.matchAll(/<circle cx="(\d+)".*concurrency 8:/g)].map(([, x]) => x));
    expect(chart).toContain('ttft:p95=500');
    expect(chart).not.toContain('<script>');
  });

  test.each([[[point(1, 5)]], [[point(1, 0, Number.NaN)]], [[combine([point(2, 5), point(2, 9)]), point(4, 9)]]])(
    'has only numbers, whatever was measured (%#)',
    (points) => expect(chartOf(report(points))).not.toMatch(/NaN|undefined|Infinity/),
  );
});
