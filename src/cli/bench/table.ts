import { describeMachine } from '../../bench/machine.js';
import type { Measured, Report } from '../../bench/point.js';
import { plural } from '../../core/text.js';
import { fit, table } from '../terminal/layout.js';
import { byConditions, figure, nounsOf } from './labels.js';

/** These follow the count of engines or conversations. A column is left out if the sweep does not measure it. */
const COLUMNS: [name: string, unit: string, of: Exclude<keyof Measured, 'mistake'>, show?: typeof figure][] = [
  ['threads', '', 'threads', String],
  ['posts', 'per s', 'postsPerSecond'],
  ['calls', 'per s', 'callsPerSecond'],
  ['per call', 'ms', 'msPerCall'],
  ['p50', 'ms', 'p50Ms'],
  ['p99', 'ms', 'p99Ms'],
  ['1st token', '+ms', 'firstTokenMs'],
  ['spawn', 'ms', 'spawnMsPerEngine'],
  ['loop', 'max ms', 'loopDelayMaxMs'],
  ['heap', 'KiB', 'heapBytesPerEngine', (bytes) => figure(bytes / 1024)],
  ['ledger', 'B/step', 'ledgerBytesPerStep'],
  ['retries', '', 'retries', String],
  ['wrong', '', 'wrong', String],
];

const BAR_WIDTH = 24;

export function reportLines(report: Report): string[] {
  const { machine, rounds, posts, points } = report;
  const columns = COLUMNS.filter(([, , of]) => points.some((point) => of in point));
  const names = [`${nounsOf(report).subject}s`, ...columns.map(([name]) => name)];
  const units = ['', ...columns.map(([, unit]) => unit)];
  const cellsOf = (point: Measured) => columns.map(([, , of, show = figure]) => show(point[of] ?? Number.NaN));
  const tables = byConditions(points).flatMap(([title, alike]) => {
    const rows = alike.map((point) => [point.engines.toLocaleString('en-US'), ...cellsOf(point)]);
    return ['', title, ...table([names, units, ...rows], [...names.keys()])];
  });
  const work =
    posts === undefined
      ? `Each engine does ${plural(rounds, 'tool round')} and then answers.`
      : `Each conversation gets ${plural(posts, 'post')}, and answers each after ${plural(rounds, 'tool round')}.`;
  return [describeMachine(machine), work, ...tables];
}

export function progressLine(done: number, total: number, what: string, width: number): string {
  const bar = '█'.repeat(Math.floor((done / total) * BAR_WIDTH)).padEnd(BAR_WIDTH, '░');
  return fit(`${bar} ${done + 1}/${total}  ${what}`, width);
}
