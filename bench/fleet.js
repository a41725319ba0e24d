// Jobs a second for one, two and three worker processes, on jobs that mostly wait for the model.
//   node scripts/build.js && npx tsx bench/fleet.js [--latency 1000] [--concurrency 32] [--waves 5] [--separate-runs]
// It starts a throwaway PostgreSQL that syncs its writes, unless --ledger names an empty database.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpus, loadavg } from 'node:os';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { connectQueue } from 'rookery';
import { startScriptedServer } from 'rookery/testing';
import { startPostgres } from '../test/support/postgres.ts';

const CALLS_PER_JOB = 3;

const { values: flags } = parseArgs({
  options: {
    workers: { type: 'string', default: '1,2,3' },
    latency: { type: 'string', default: '1000' },
    concurrency: { type: 'string', default: '32' },
    waves: { type: 'string', default: '5' },
    'separate-runs': { type: 'boolean' },
    ledger: { type: 'string' },
  },
});
const [latencyMs, concurrency, waves] = [flags.latency, flags.concurrency, flags.waves].map(Number);
const path = (name) => fileURLToPath(new URL(name, import.meta.url));

async function startWorker(ledger, model) {
  const args = [path('../dist/cli.js'), 'worker', '--config', path('fleet-agents.js'), '--concurrency', concurrency];
  const env = { ...process.env, ROOKERY_LEDGER: ledger, MODEL_URL: model.url };
  const child = spawn(process.execPath, args.map(String), { env, stdio: ['ignore', 'inherit', 'pipe'] });
  const exited = once(child, 'exit');
  const lines = createInterface({ input: child.stderr });
  const [first] = await once(lines, 'line');
  if (!first.includes('Serving')) throw new Error(first);
  return () => child.kill('SIGTERM') && exited;
}

/** Seconds from the submission to the last result. */
async function timeJobs(queue, count) {
  const inputs = Array.from({ length: count }, (_, index) => `job ${index}`);
  const budget = { usd: 1000 };
  const began = performance.now();
  const jobs = flags['separate-runs']
    ? await Promise.all(inputs.map((input) => queue.submit('lookup', input, { budget })))
    : (await queue.map('lookup', inputs, { budget })).jobs;
  const results = await Promise.all(jobs.map((job) => job.result));
  const wrong = results.find(({ status, text }) => status !== 'completed' || text !== 'Found it.');
  if (wrong) throw new Error(`A job went wrong: ${JSON.stringify(wrong)}`);
  return (performance.now() - began) / 1000;
}

function busyAndTotal() {
  const sum = (pick) => cpus().reduce((total, { times }) => total + pick(times), 0);
  return [
    sum(({ user, nice, sys, irq }) => user + nice + sys + irq),
    sum((times) => Object.values(times).reduce((a, b) => a + b)),
  ];
}

async function measure(ledger, model, workers) {
  const stops = [];
  const queue = await connectQueue({ ledger });
  try {
    while (stops.length < workers) stops.push(await startWorker(ledger, model));
    const slots = workers * concurrency;
    await timeJobs(queue, slots);
    const before = busyAndTotal();
    const rate = (slots * waves) / (await timeJobs(queue, slots * waves));
    const [busy, total] = busyAndTotal().map((ticks, index) => ticks - before[index]);
    const ideal = (slots * 1000) / (CALLS_PER_JOB * latencyMs);
    const percent = (share) => `${Math.round(share * 100)}%`;
    return [
      workers,
      slots * waves,
      rate.toFixed(1),
      Math.round(rate * CALLS_PER_JOB),
      percent(rate / ideal),
      percent(busy / total),
    ];
  } finally {
    await Promise.all([queue.close(), ...stops.map((stop) => stop())]);
  }
}

const model = await startScriptedServer(
  ({ round }) => ({
    latencyMs,
    ...(round < CALLS_PER_JOB - 1 ? { toolCalls: [{ name: 'find' }] } : { text: 'Found it.' }),
  }),
  { record: false },
);
const postgres = flags.ledger ? undefined : await startPostgres({ durable: true });
try {
  console.log(
    `Node ${process.version}, ${cpus().length} × ${cpus()[0].model}, load ${loadavg()[0].toFixed(1)} before the start`,
  );
  console.log(`${CALLS_PER_JOB} model calls of ${latencyMs} ms a job, ${concurrency} jobs at once on each worker\n`);
  console.log('| Workers | Jobs | Jobs/s | Model calls/s | Of the ideal | Machine busy |\n|---|---|---|---|---|---|');
  for (const workers of flags.workers.split(',').map(Number))
    console.log(`| ${(await measure(flags.ledger ?? (await postgres.database()), model, workers)).join(' | ')} |`);
} finally {
  await Promise.all([model.close(), postgres?.stop()]);
}
