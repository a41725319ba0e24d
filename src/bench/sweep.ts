import { mkdtemp, rm } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { refuse } from '../core/check.js';
import { messageOf } from '../core/errors.js';
import { openFileLimit } from './machine.js';
import type { Trial } from './measure.js';
import type { Axes, Figures, Measured, Point, Workload } from './point.js';
import { askOnce, startModel } from './processes.js';

/** Lists multiply quickly, and this many points already take a quarter of an hour. */
const MAX_POINTS = 500;
/** What a process has open besides its connections, and what each thread adds. */
const SPARE_FILES = 64;
const FILES_PER_THREAD = 8;

/** Every combination, with the thread counts of one workload side by side. Refuses a sweep that could not finish. */
export function pointsOf(axes: Axes, { posts }: Workload): Point[] {
  const count = Object.values(axes).reduce((product, values) => product * values.length, 1);
  if (count > MAX_POINTS) refuse(`These lists make ${count} points, and a sweep may have ${MAX_POINTS}. Shorten one.`);

  // Only a few hundred conversations run at a time, and the rest hold no connection.
  if (posts === undefined) assertOpenFiles(Math.max(...axes.engines), Math.max(...axes.threads), '--engines');

  const order = ['latencyMs', 'tokensPerSecond', 'toolMs', 'faultRate', 'slots', 'engines', 'threads'] as const;
  return order.reduce(
    (points, axis) => points.flatMap((point) => axes[axis].map((value) => ({ ...point, [axis]: value }))),
    [{} as Point],
  );
}

export function assertOpenFiles(engines: number, threads: number, flag: string): void {
  const needed = engines + SPARE_FILES + FILES_PER_THREAD * threads;
  const limit = openFileLimit();
  if (needed <= limit) return;
  refuse(
    `${engines} engines need ${needed} open files, since each has a connection, and the limit is ${limit}. Raise it with \`ulimit -n ${needed}\`, or give ${flag} less.`,
  );
}

/** With a fresh server, process and ledger, none of which is left behind. The ledger is made under `dir`. */
export function runPoint(point: Point, workload: Workload, dir: string, signal: AbortSignal): Promise<Measured> {
  return withScratchLedger(dir, async (ledger) => {
    const { model, close } = await startModel({ ...point, ...workload, spinMs: point.toolMs }, signal);
    const trial: Trial = { point, ...workload, model, ledger };
    const entry = new URL('./bench-point.js', import.meta.url);
    return { ...point, ...(await askOnce<Figures>(entry, trial, { signal }).finally(close)) };
  });
}

/** Gives `use` the path for a ledger under `dir`, which is removed afterwards. */
export async function withScratchLedger<T>(dir: string, use: (ledger: string) => Promise<T>): Promise<T> {
  const folder = await mkdtemp(resolve(dir, '.rookery-bench-')).catch((error) =>
    refuse(`No ledger can be made in ${dir} (${messageOf(error)}). Name another folder with --dir.`),
  );
  try {
    return await use(join(folder, 'ledger.db'));
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
