// A load test, from its flags to its exit code.
import { readFileSync, writeFileSync } from 'node:fs';
import { watchThreads } from '../../../bench/load/busy.js';
import { compare, type EarlierPoint, earlierPoints, isSameLoad } from '../../../bench/load/compare.js';
import { runLoad, type Schedule } from '../../../bench/load/drive.js';
import { combine } from '../../../bench/load/figures.js';
import type { Load, LoadPoint } from '../../../bench/load/point.js';
import { bestOf, limitsOf } from '../../../bench/load/verdict.js';
import { readMachine } from '../../../bench/machine.js';
import { assertOpenFiles, withScratchLedger } from '../../../bench/sweep.js';
import { abortable } from '../../../core/async.js';
import { refuse } from '../../../core/check.js';
import { describeError, messageOf, RookeryError } from '../../../core/errors.js';
import { isPause } from '../../../core/result.js';
import { parseJson } from '../../../core/text.js';
import { sumUsage } from '../../../core/usage.js';
import { openRuntime } from '../../../open.js';
import { spawnRoot } from '../../../runtime/tree/spawn.js';
import { EXIT } from '../../exit.js';
import { loggerOn } from '../../run/watcher.js';
import { time } from '../../terminal/format.js';
import { Screen } from '../../terminal/screen.js';
import { outJson, outLines } from '../../terminal/streams.js';
import { oneLine } from '../../terminal/text.js';
import { stopOnSignals } from '../stop.js';
import { assertWritable } from '../svg.js';
import { progressLine } from '../table.js';
import { chartOf } from './chart.js';
import type { LoadFlags } from './flags.js';
import { type LoadReport, loadName, reportLines, verdictLine } from './report.js';
import { openTarget, type Target } from './target.js';

const MIN_GRACE_MS = 30_000;
const MAX_RUNS = 500;

/** However a test ends, the points that were measured whole are reported. */
export async function loadTest(flags: LoadFlags): Promise<void> {
  const { duration: durationMs, warmup = durationMs / 5, grace = Math.max(MIN_GRACE_MS, durationMs) } = flags;
  const schedule = { warmupMs: warmup, durationMs, graceMs: grace };
  const loads = loadsOf(flags);
  const earlier = flags.compare === undefined ? undefined : readEarlier(flags.compare, loads);
  if (flags.svg !== undefined) assertWritable(flags.svg);
  const machine = readMachine();
  const screen = new Screen();
  screen.captureConsole();
  const signal = stopOnSignals(() => 'The test was stopped.');

  const target = await abortable(openTarget(flags, signal), signal);
  const measureOn = (ledger: string) => measure({ flags, target, loads, schedule, ledger, screen, signal });
  // A slot at the server stands idle while its task waits for the disk, which would be taken for room for more tasks.
  const measuring = flags.dir === undefined ? measureOn(':memory:') : withScratchLedger(flags.dir, measureOn);
  const { runs, spent, stop } = await measuring.finally(target.close);

  const { slo = [] } = flags;
  const points = [...runs.values()].map(combine).map((point) => ({ ...point, limitedBy: limitsOf(point) }));
  const report: LoadReport = {
    machine,
    target: target.description,
    ...schedule,
    slo,
    points,
    best: bestOf(points, slo) ?? null,
    spent,
    comparison: earlier && compare(earlier, points),
    stopped: stop && reasonFor(stop),
  };
  if (flags.json) {
    outJson(report);
    screen.print(verdictLine(report));
  } else outLines(reportLines(report));
  if (flags.svg !== undefined && points.length > 0) writeFileSync(flags.svg, chartOf(report));
  if (stop && !isPause(stop.code)) throw stop;
  if (stop) screen.print(oneLine(reasonFor(stop)));
  process.exitCode = stop ? EXIT.paused : report.best ? EXIT.completed : EXIT.other;
}

function reasonFor({ code, message }: RookeryError): string {
  return code === 'budget_exceeded' ? `The budget ran out: raise --budget or --budget-tokens. ${message}` : message;
}

/** From the lightest up, so that a budget or a server that gives out leaves the start of the curve. */
function loadsOf({ rate, concurrency, duration, repeat, threads = 4 }: LoadFlags): Load[] {
  const levels = (rate ?? concurrency).toSorted((a, b) => a - b);
  if (levels.length * repeat > MAX_RUNS)
    refuse(`That makes ${levels.length * repeat} runs, and a load test may have ${MAX_RUNS}.`);
  if (rate?.some((each) => each * duration < 1000))
    refuse(`At --rate ${levels[0]} no task would arrive in ${time(duration)}. Give a longer --duration.`);
  if (!rate) assertOpenFiles(Math.max(...levels), threads, '--concurrency');
  return levels.map((level) => (rate ? { rate: level } : { concurrency: level }));
}

function readEarlier(path: string, loads: Load[]): EarlierPoint[] {
  let text: string;
  try {
    // Windows PowerShell redirects output as UTF-16.
    const bytes = readFileSync(path);
    text = new TextDecoder(bytes[0] === 0xff ? 'utf-16le' : 'utf-8').decode(bytes);
  } catch (error) {
    refuse(`--compare cannot read ${path}: ${messageOf(error)}`);
  }
  const points = earlierPoints(parseJson(text)) ?? refuse(`${path} is not what a load test writes with --json.`);
  if (points.some((point) => loads.some((load) => isSameLoad(point, load)))) return points;
  return refuse(`${path} has no load in common with this test. It has: ${points.map(loadName).join(', ') || 'none'}.`);
}

interface Test {
  flags: LoadFlags;
  target: Target;
  loads: Load[];
  schedule: Schedule;
  ledger: string;
  screen: Screen;
  signal: AbortSignal;
}

async function measure({ flags, target, loads, schedule, ledger, screen, signal }: Test) {
  const watchBusy = watchThreads();
  const { threads = target.runtime.threads } = flags;
  const logger = target.runtime.logger ?? (process.env.ROOKERY_LOG ? undefined : loggerOn(screen));
  const { runtime, services } = await openRuntime({ ...target.runtime, threads, ledger, logger });
  const runs = new Map<Load, LoadPoint[]>();
  let spent = sumUsage([]);
  let stop: RookeryError | undefined;
  try {
    const { agent, prompts, defaultUsd } = target;
    const { handle: root } = await spawnRoot(services, { ...agent, id: 'bench' }, { defaultUsd });
    root.on('usage', ({ usage }) => (spent = sumUsage([spent, usage])));
    let asked = 0;
    const subject = { root, nextPrompt: () => prompts[asked++ % prompts.length] as string };

    // Repeats go round all the loads, so that a slow minute does not fall on one of them alone.
    const order = Array.from({ length: flags.repeat }, () => loads).flat();
    const start = performance.now();
    screen.print(oneLine(target.description));
    for (const [done, load] of order.entries()) {
      const progress = (width: number) => progressLine(done, order.length, loadName(load), width);
      if (screen.live) screen.show(() => [`${progress(screen.width - 8)}  ${time(performance.now() - start)}`]);
      else screen.print(progress(screen.width));
      const run = await runLoad(subject, load, schedule, watchBusy, signal).catch((error) => {
        stop = new RookeryError(describeError(error).code ?? 'internal', messageOf(error), { cause: error });
      });
      if (!run) break;
      runs.set(load, [...(runs.get(load) ?? []), run]);
      if (run.completed > 0 || run.tasksPerSecond > 0) continue;
      const why = run.failure ?? 'They need more time: give a longer --duration or --grace.';
      stop = new RookeryError('none_completed', `No task completed at ${loadName(load)}. ${why}`);
      break;
    }
  } finally {
    screen.show(undefined);
    await runtime.close();
  }
  return { runs, spent, stop };
}
