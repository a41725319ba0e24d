import { describeMachine } from '../../bench/machine.js';
import type { Measured, Report } from '../../bench/point.js';
import { plural } from '../../core/text.js';
import { fit, table } from '../terminal/layout.js';
import { byConditions, figure } from './labels.js';

const COLUMNS: [name: string, unit: string, cell: (point: Measured) => string][] = [
  ['engines', '', (point) => point.engines.toLocaleString('en-US')],
  ['threads', '', (point) => String(point.threads)],
  ['calls', 'per s', (point) => figure(point.callsPerSecond)],
  ['per call', 'ms', (point) => figure(point.msPerCall)],
  ['p50', 'ms', (point) => figure(point.p50Ms)],
  ['p99', 'ms', (point) => figure(point.p99Ms)],
  ['1st token', '+ms', (point) => figure(point.firstTokenMs)],
  ['spawn', 'ms', (point) => figure(point.spawnMsPerEngine)],
  ['loop', 'max ms', (point) => figure(point.loopDelayMaxMs)],
  ['heap', 'KiB', (point) => figure(point.heapBytesPerEngine / 1024)],
  ['ledger', 'B/step', (point) => figure(point.ledgerBytesPerStep)],
  ['retries', '', (point) => String(point.retries)],
  ['wrong', '', (point) => String(point.wrong)],
];

const BAR_WIDTH = 24;

export function reportLines({ machine, rounds, points }: Report): string[] {
  const head = [COLUMNS.map(([name]) => name), COLUMNS.map(([, unit]) => unit)];
  const tables = byConditions(points).flatMap(([title, alike]) => {
    const rows = alike.map((point) => COLUMNS.map(([, , cell]) => cell(point)));
    return ['', title, ...table([...head, ...rows], [...COLUMNS.keys()])];
  });
  return [describeMachine(machine), `Each engine does ${plural(rounds, 'tool round')} and then answers.`, ...tables];
}

export function progressLine(done: number, total: number, what: string, width: number): string {
  const bar = '█'.repeat(Math.floor((done / total) * BAR_WIDTH)).padEnd(BAR_WIDTH, '░');
  return fit(`${bar} ${done + 1}/${total}  ${what}`, width);
}
