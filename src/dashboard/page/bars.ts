// The geometry of one row of the waterfall.
import type { ApprovalView, TimelineStep } from '../../ledger/views.js';
import type { RunNode } from './run.js';
import { isWorking } from './standing.js';

export const ROW_HEIGHT = 34;

/** A lane's height, by how many there are. More would be too thin to see, so further parallel steps share these. */
const PITCHES = [13, 8, 7, 6];
const MAX_LANES = PITCHES.length;

export type BarKind = 'model' | 'tool' | 'failed' | 'degraded' | 'approval' | 'rewound';

/** A span of time, and the pixels that it is drawn across. */
export interface Scale {
  from: number;
  to: number;
  width: number;
}

export interface Bar {
  kind: BarKind;
  label: string;
  from: number;
  to: number;
  lane: number;
  /** Shared by the bars that overlap: when each of their lanes is next free. */
  lanes: number[];
  step?: number;
}

export interface Layout {
  bars: Bar[];
  /** When a later attempt took its first step. */
  restarts: number[];
}

export const xOf = ({ from, to, width }: Scale, time: number) => ((time - from) / (to - from)) * width;
export const timeAt = ({ from, to, width }: Scale, x: number) => from + (x / width) * (to - from);

export function kindOf({ rewound, status, degraded, kind }: TimelineStep): BarKind {
  if (rewound) return 'rewound';
  if (status === 'failed' || status === 'lost') return 'failed';
  if (degraded) return 'degraded';
  return kind === 'model' || kind === 'summary' ? 'model' : 'tool';
}

export function isRestart(step: TimelineStep, before: TimelineStep | undefined): boolean {
  return before?.taskId === step.taskId && step.attempt > before.attempt;
}

/** Gives overlapping bars lanes of their own. A bar that runs alone keeps the row to itself. */
function stack(bars: Bar[]): void {
  let lanes: number[] = [];
  for (const bar of bars) {
    if (lanes.every((end) => end <= bar.from)) lanes = [];
    bar.lanes = lanes;
    bar.lane = lanes.findIndex((end) => end <= bar.from);
    if (bar.lane < 0) bar.lane = lanes.length < MAX_LANES ? lanes.length : lanes.indexOf(Math.min(...lanes));
    lanes[bar.lane] = Math.max(lanes[bar.lane] ?? 0, bar.to);
  }
}

/** What is still going ends at infinity, so a layout holds for as long as its node does not change. */
export function layOut(node: RunNode, steps: TimelineStep[], approvals: ApprovalView[]): Layout {
  const open = isWorking(node) || node.wait ? Number.POSITIVE_INFINITY : node.updatedAt;
  const bars: Bar[] = [];
  for (const step of steps) {
    if (step.kind === 'input') continue;
    bars.push({
      kind: kindOf(step),
      label: step.label,
      from: step.beganAt,
      to: step.endedAt ?? open,
      lane: 0,
      lanes: [],
      step: step.n,
    });
  }
  for (const { name, askedAt, decidedAt, status, taskId } of approvals) {
    const ended = status === 'pending' ? open : node.tasks.find((task) => task.taskId === taskId)?.updatedAt;
    bars.push({
      kind: 'approval',
      label: `approval of ${name}`,
      from: askedAt,
      to: decidedAt ?? ended ?? askedAt,
      lane: 0,
      lanes: [],
    });
  }

  stack(bars.sort((a, b) => a.from - b.from));
  const restarts = steps.filter((step, index) => isRestart(step, steps[index - 1])).map((step) => step.beganAt);
  return { bars, restarts };
}

/** A bar's rectangle, or nothing if it is out of view. */
export function boxOf(bar: Bar, scale: Scale, now: number) {
  const to = Math.min(bar.to, Math.max(now, bar.from));
  if (to < scale.from || bar.from > scale.to) return undefined;
  const x = Math.min(Math.max(0, xOf(scale, bar.from)), scale.width - 2);
  const pitch = PITCHES[bar.lanes.length - 1] ?? 0;
  const band = pitch * bar.lanes.length;
  const y = (ROW_HEIGHT - band + 1) / 2 + bar.lane * pitch;
  return { x, y, width: Math.max(2, Math.min(scale.width, xOf(scale, to)) - x - 1), height: pitch - 1 };
}

/** One SVG path for each kind, with at most one bar to a pixel, so that a row costs the same however many steps it has. */
export function pathsOf(layout: Layout, scale: Scale, now: number): Map<BarKind, string> {
  const paths = new Map<BarKind, string>();
  const drawnTo = new Map<string, number>();
  for (const bar of layout.bars) {
    const box = boxOf(bar, scale, now);
    const track = bar.kind + bar.lane;
    if (!box || box.x + box.width < (drawnTo.get(track) ?? 0) + 1) continue;
    drawnTo.set(track, box.x + box.width);
    const { x, y, width, height } = box;
    paths.set(
      bar.kind,
      `${paths.get(bar.kind) ?? ''}M${x.toFixed(1)} ${y}h${width.toFixed(1)}v${height}H${x.toFixed(1)}z`,
    );
  }
  return paths;
}
