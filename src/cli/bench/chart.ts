// A sweep as SVG: a row of bar charts for each set of conditions, in which each thread count has a colour.

import { describeMachine } from '../../bench/machine.js';
import type { Measured, Report } from '../../bench/point.js';
import { plural } from '../../core/text.js';
import { byConditions, figure, nounsOf } from './labels.js';
import { COLOURS, svgOf, text } from './svg.js';

const PANELS = [
  { title: () => 'Calls per second', better: 'longer', of: 'callsPerSecond' },
  { title: (timed: string) => `p99 of a ${timed}, ms`, better: 'shorter', of: 'p99Ms' },
  { title: () => 'Longest main-loop delay, ms', better: 'shorter', of: 'loopDelayMaxMs' },
] as const;

const MARGIN = 24;
const ENGINES_WIDTH = 150;
const THREADS_WIDTH = 80;
const PANEL_WIDTH = 270;
/** Left free after the longest bar, for its figure. */
const FIGURE_WIDTH = 70;
const LINE = 20;
const GROUP_GAP = 12;
const PANELS_LEFT = MARGIN + ENGINES_WIDTH + THREADS_WIDTH;
const WIDTH = PANELS_LEFT + PANELS.length * PANEL_WIDTH + MARGIN;

function rule(y: number): string {
  return `<path d="M${MARGIN} ${y}H${WIDTH - MARGIN}" stroke="#d1d9e0"/>`;
}

/** One point's bars. Each is scaled to its rivals, the other thread counts, since those are what a reader picks from. */
function bars(point: Measured, rivals: Measured[], y: number): string[] {
  const colour = COLOURS[rivals.indexOf(point) % COLOURS.length];
  const label = text(MARGIN + ENGINES_WIDTH, y, plural(point.threads, 'thread'));
  if (point.wrong > 0) return [label, text(PANELS_LEFT, y, plural(point.wrong, 'wrong result'), 'wrong')];
  const panels = PANELS.flatMap(({ of }, index) => {
    const x = PANELS_LEFT + index * PANEL_WIDTH;
    const longest = Math.max(...rivals.map((rival) => (rival.wrong > 0 ? 0 : rival[of]))) || 1;
    const width = Math.max(1, Math.round((point[of] / longest) * (PANEL_WIDTH - FIGURE_WIDTH)));
    return [
      `<rect x="${x}" y="${y - 12}" width="${width}" height="15" rx="2" fill="${colour}"/>`,
      text(x + width + 6, y, figure(point[of])),
    ];
  });
  return [label, ...panels];
}

export function chartOf(report: Report): string {
  const { machine, rounds, posts, points } = report;
  const { subject, timed } = nounsOf(report);
  const each = posts === undefined ? 'an engine' : `a post and ${plural(posts, 'post')} a conversation`;
  const parts = [
    text(MARGIN, 36, `Rookery by thread count, at ${plural(rounds, 'tool round')} ${each}`, 'title'),
    text(MARGIN, 56, describeMachine(machine), 'quiet'),
    text(MARGIN, 74, `Bars are to scale within each number of ${subject}s.`, 'quiet'),
  ];
  let y = 74;
  for (const [title, alike] of byConditions(points)) {
    y += 2 * LINE;
    parts.push(text(MARGIN, y, title, 'strong'));
    y += LINE + 6;
    for (const [index, panel] of PANELS.entries()) {
      const x = PANELS_LEFT + index * PANEL_WIDTH;
      parts.push(text(x, y, panel.title(timed)), text(x, y + 15, `${panel.better} is better`, 'quiet'));
    }
    y += GROUP_GAP;
    for (const engines of new Set(alike.map((point) => point.engines))) {
      const rivals = alike.filter((point) => point.engines === engines);
      y += GROUP_GAP;
      parts.push(rule(y), text(MARGIN, y + LINE, plural(engines, subject)));
      for (const point of rivals) {
        y += LINE;
        parts.push(...bars(point, rivals, y));
      }
    }
  }
  return svgOf('Rookery by thread count', WIDTH, y + MARGIN, parts);
}
