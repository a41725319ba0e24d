import { writeFileSync } from 'node:fs';
import { readMachine } from '../../bench/machine.js';
import type { Axes, Report, Workload } from '../../bench/point.js';
import { pointsOf, runPoint } from '../../bench/sweep.js';
import { RookeryError } from '../../core/errors.js';
import { plural } from '../../core/text.js';
import { time } from '../terminal/format.js';
import { Screen } from '../terminal/screen.js';
import { outJson, outLines } from '../terminal/streams.js';
import { chartOf } from './chart.js';
import { nounsOf } from './labels.js';
import { stopOnSignals } from './stop.js';
import { assertWritable } from './svg.js';
import { progressLine, reportLines } from './table.js';

export interface SweepOptions {
  dir: string;
  json?: boolean;
  svg?: string;
}

/** However a sweep ends, the points that were measured are reported. */
export async function sweep(axes: Axes, workload: Workload, { dir, json, svg }: SweepOptions): Promise<void> {
  const points = pointsOf(axes, workload);
  if (svg !== undefined) assertWritable(svg);
  const report: Report = { machine: readMachine(), ...workload, points: [] };
  const screen = new Screen();
  const signal = stopOnSignals(() => `Stopped after ${report.points.length} of ${points.length} points.`);

  const start = performance.now();
  try {
    for (const [done, point] of points.entries()) {
      const what = `${plural(point.engines, nounsOf(workload).subject)}, ${plural(point.threads, 'thread')}`;
      const progress = (width: number) => progressLine(done, points.length, what, width);
      if (screen.live) screen.show(() => [`${progress(screen.width - 8)}  ${time(performance.now() - start)}`]);
      else screen.print(progress(screen.width));
      report.points.push(await runPoint(point, workload, dir, signal));
    }
  } finally {
    screen.show(undefined);
    if (report.points.length > 0) {
      if (json) outJson(jsonOf(report));
      else outLines(reportLines(report));
      if (svg !== undefined) writeFileSync(svg, chartOf(report));
    }
  }

  const wrong = report.points.reduce((sum, point) => sum + point.wrong, 0);
  const first = report.points.find((point) => point.mistake)?.mistake;
  if (first) throw new RookeryError('wrong_result', `${plural(wrong, 'wrong result')}. The first: ${first}`);
}

/** A point's count has the name of the flag that set it. */
function jsonOf(report: Report): object {
  if (report.posts === undefined) return report;
  return { ...report, points: report.points.map(({ engines, ...rest }) => ({ conversations: engines, ...rest })) };
}
