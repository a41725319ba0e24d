// A load test as SVG: throughput and two p95s against the load, with the knee marked on each.
import { type Headline, headlinesOf, type LoadPoint } from '../../../bench/load/point.js';
import { bestOf, type Slo } from '../../../bench/load/verdict.js';
import { describeMachine } from '../../../bench/machine.js';
import { figure } from '../labels.js';
import { COLOURS, svgOf, text } from '../svg.js';
import { conditionsLine, type LoadReport, loadName, sloName } from './report.js';

interface Panel {
  title: string;
  of: Headline;
  /** The latency whose p95 objective is drawn across it. */
  metric?: Slo['metric'];
}

const PANELS: Panel[] = [
  { title: 'Throughput, tasks per second', of: 'tasksPerSecond' },
  { title: 'p95 of a task, ms', of: 'taskP95Ms', metric: 'task' },
  { title: 'p95 of the time to first token, ms', of: 'ttftP95Ms', metric: 'ttft' },
];

const MARGIN = 24;
const AXIS_WIDTH = 52;
const PLOT_WIDTH = 270;
const PANEL_WIDTH = AXIS_WIDTH + PLOT_WIDTH + MARGIN;
/** Keeps the first and last points off the edges. */
const INSET = 14;
const TOP = 156;
const BOTTOM = TOP + 220;
const TICKS = 4;
/** Labels that are closer than this would overlap. */
const LABEL_WIDTH = 26;

const levelOf = ({ rate, concurrency }: LoadPoint) => rate ?? concurrency;

/** The least round step of which `TICKS` reach the value. */
function stepFor(value: number): number {
  const power = 10 ** Math.floor(Math.log10(value / TICKS));
  return ([1, 2, 2.5, 5].find((factor) => factor * power * TICKS >= value) ?? 10) * power;
}

function panelOf({ points, slo }: LoadReport, { title, of, metric }: Panel, index: number): string[] {
  const left = MARGIN + index * PANEL_WIDTH + AXIS_WIDTH;
  const colour = COLOURS[index];
  const valueAt = (point: LoadPoint) => headlinesOf(point)[of];
  const drawn = points.filter((point) => Number.isFinite(valueAt(point)));
  const objectives = slo.filter((each) => each.metric === metric && each.percentile === 'p95');
  const step = stepFor(Math.max(0, ...drawn.map((point) => point.spread?.[of].max ?? valueAt(point))) || 1);
  const y = (value: number) => Math.round(BOTTOM - (value / (step * TICKS)) * (BOTTOM - TOP));

  // Loads are usually doubled, so their axis is logarithmic.
  const logs = points.map((point) => Math.log(levelOf(point)));
  const [low, high] = [Math.min(...logs), Math.max(...logs)];
  const along = (point: LoadPoint) => (high > low ? (Math.log(levelOf(point)) - low) / (high - low) : 0.5);
  const x = (point: LoadPoint) => Math.round(left + INSET + along(point) * (PLOT_WIDTH - 2 * INSET));

  const parts = [text(left - AXIS_WIDTH, TOP - 40, title, 'strong')];
  for (let tick = 0; tick <= TICKS; tick++) {
    const at = y(tick * step);
    parts.push(`<path d="M${left} ${at}h${PLOT_WIDTH}" stroke="#d1d9e0"/>`);
    parts.push(text(left - 6, at + 4, tick ? figure(tick * step) : '0', 'quiet end'));
  }
  let labelled = Number.NEGATIVE_INFINITY;
  for (const point of points) {
    if (x(point) - labelled < LABEL_WIDTH) continue;
    labelled = x(point);
    parts.push(text(labelled, BOTTOM + 18, String(levelOf(point)), 'quiet middle'));
  }
  const axis = points[0]?.rate === undefined ? 'Concurrency' : 'Tasks arriving each second';
  parts.push(text(left + PLOT_WIDTH / 2, BOTTOM + 38, axis, 'middle'));
  for (const objective of objectives.filter(({ ms }) => y(ms) >= TOP)) {
    parts.push(`<path d="M${left} ${y(objective.ms)}h${PLOT_WIDTH}" stroke="#cf222e" stroke-dasharray="2 3"/>`);
    parts.push(text(left, y(objective.ms) - 5, sloName(objective), 'wrong'));
  }
  const knee = bestOf(points);
  if (knee) {
    parts.push(`<path class="knee" d="M${x(knee)} ${TOP - 8}V${BOTTOM}" stroke="#1f2328" stroke-dasharray="5 4"/>`);
    parts.push(text(x(knee), TOP - 14, `knee: ${levelOf(knee)}`, 'middle'));
  }
  const line = drawn.map((point) => `${x(point)},${y(valueAt(point))}`).join(' ');
  parts.push(`<polyline points="${line}" fill="none" stroke="${colour}" stroke-width="2"/>`);
  for (const point of drawn) {
    const range = point.spread?.[of];
    if (range)
      parts.push(`<path d="M${x(point) - 4} ${y(range.min)}h8m-4 0V${y(range.max)}m-4 0h8" stroke="${colour}"/>`);
    const tip = `<title>${loadName(point)}: ${figure(valueAt(point))}</title>`;
    parts.push(`<circle cx="${x(point)}" cy="${y(valueAt(point))}" r="3.5" fill="${colour}">${tip}</circle>`);
  }
  return parts;
}

export function chartOf(report: LoadReport): string {
  const title = 'Throughput and latency under load';
  return svgOf(title, MARGIN + PANELS.length * PANEL_WIDTH, BOTTOM + 38 + MARGIN, [
    text(MARGIN, 36, title, 'title'),
    text(MARGIN, 56, report.target, 'quiet'),
    text(MARGIN, 72, conditionsLine(report), 'quiet'),
    text(MARGIN, 88, describeMachine(report.machine), 'quiet'),
    ...PANELS.flatMap((panel, index) => panelOf(report, panel, index)),
  ]);
}
