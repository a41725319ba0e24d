// What the soaks share: waves of work for as long as asked, host threads to kill, and the verdict on memory.
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { Command, InvalidArgumentError } from 'commander';
import { tool } from 'rookery';
import { describeMachine, liveHeap, percentile, readMachine, TOOL, work } from '../dist/bench.js';

/** The fewest that give each quarter of the run two samples. */
const MIN_WAVES = 8;
/** The heap's allowance covers code that is compiled late. The allocator gives pages back slowly, so RSS gets more. */
const ALLOWED_GROWTH_MIB = { heap: 3, rss: 64 };
const WAVES_PER_KILL = 2;
const LOG_MS = 10_000;

function positive(text) {
  if (Number(text) > 0 && Number.isFinite(Number(text))) return Number(text);
  throw new InvalidArgumentError('Give a number above 0.');
}

/** Reads `--minutes`, and the size of a wave from the flag called `unit`. */
export function readFlags(command, unit, size) {
  return new Command(command)
    .option('--minutes <n>', `how long to run, though never for fewer than ${MIN_WAVES} waves`, positive, 10)
    .option(`--${unit} <n>`, 'in each wave', (text) => Math.ceil(positive(text)), size)
    .parse()
    .opts();
}

const machine = readMachine();

/** Any entry ends the soak and fails it. */
export const problems = [];

/** The live threads, by id. */
export const workers = new Map();
process.on('worker', (worker) => {
  const { threadId } = worker;
  workers.set(threadId, worker);
  worker.once('exit', () => workers.delete(threadId));
});

mkdirSync('.rookery', { recursive: true });
const folder = mkdtempSync(join('.rookery', 'soak-'));
process.on('exit', () => {
  if (problems.length === 0) rmSync(folder, { recursive: true });
});
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));
export const ledger = join(folder, 'ledger.db');

const ignore = () => {};
export const logger = {
  debug: ignore,
  info: ignore,
  warn: ignore,
  error: (_, message) => problems.push(`Logged: ${message}`),
};

/** Counts a wave's calls of a tool that must run exactly once each. In every other wave, one of them calls `kill`. */
export function countCalls(kill) {
  const runs = new Map();
  let callsToKill = 0;
  return {
    tool: tool({
      ...TOOL,
      replay: 'unsafe',
      execute(args) {
        const call = `${args.job} round ${args.round}`;
        runs.set(call, (runs.get(call) ?? 0) + 1);
        if (--callsToKill === 0) kill();
        return work(args);
      },
    }),
    /** Runs a wave that must make this many calls. */
    async during(wave, calls, run) {
      runs.clear();
      // A different moment each time, from the wave's first tool call to its last.
      callsToKill = wave % WAVES_PER_KILL === 0 ? 1 + ((wave * 7919) % calls) : 0;
      await run();
      for (const [call, count] of runs) if (count > 1) problems.push(`The unsafe tool ran ${count} times for ${call}`);
      if (runs.size !== calls) problems.push(`Wave ${wave} made ${runs.size} of ${calls} tool calls`);
    },
  };
}

/** Returns the memory in use after each wave, and how long all took. */
export async function soak(minutes, runWave) {
  const samples = [];
  const start = performance.now();
  let loggedAt = start;
  while (problems.length === 0 && (samples.length < MIN_WAVES || performance.now() - start < minutes * 60_000)) {
    await runWave(samples.length);
    const sample = { heap: (await liveHeap()) / 2 ** 20, rss: process.memoryUsage.rss() / 2 ** 20 };
    samples.push(sample);
    if (performance.now() - loggedAt < LOG_MS) continue;
    loggedAt = performance.now();
    const seconds = Math.round((loggedAt - start) / 1000);
    console.error(
      `${seconds} s: ${samples.length} waves, heap ${sample.heap.toFixed(1)} MiB, RSS ${sample.rss.toFixed(0)} MiB`,
    );
  }
  return { samples, elapsedMinutes: (performance.now() - start) / 60_000 };
}

/** Prints `summary` and the verdict. `injected` counts each kind of fault, all of which must have happened. */
export function conclude(summary, samples, injected) {
  console.log([describeMachine(machine), ...summary].join('\n'));
  if (problems.length === 0) {
    for (const [fault, count] of Object.entries(injected)) if (count === 0) problems.push(`The run had no ${fault}`);
    for (const [name, allowed] of Object.entries(ALLOWED_GROWTH_MIB)) {
      const values = samples.map((sample) => sample[name]);
      const edge = (quarter) => Math.floor((quarter * values.length) / 4);
      const quarters = [0, 1, 2, 3].map((quarter) => percentile(values.slice(edge(quarter), edge(quarter + 1)), 0.5));
      console.log(`Median ${name} in each quarter: ${quarters.map((mib) => mib.toFixed(1)).join(', ')} MiB`);
      // The first quarter is the warm-up.
      const growth = quarters[3] - quarters[1];
      if (growth > allowed) problems.push(`The ${name} grew by ${growth.toFixed(1)} MiB, and ${allowed} is allowed`);
    }
  }

  if (problems.length === 0) console.log('Nothing was lost, no tool ran twice, and memory is flat.');
  else {
    console.log(
      [...problems.slice(0, 20), `Problems: ${problems.length}. The ledger is kept in ${folder}.`].join('\n'),
    );
    process.exitCode = 1;
  }
}
