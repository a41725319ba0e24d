// Jobs a second, and statements a job, for one and for four worker processes, on jobs that mostly wait for the model.
//   node scripts/build.js && npx tsx bench/fleet.js [--workers 1,4] [--latency 1000] [--concurrency 32] [--waves 5]
//     [--link-delay 0] [--jobs map|runs|conversations] [--accounts]
// It starts a throwaway PostgreSQL that syncs its writes, unless --ledger names an empty database.
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { cpus, loadavg } from 'node:os';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { connectQueue, createRuntime } from 'rookery';
import { startScriptedServer } from 'rookery/testing';
import { startLink } from '../test/support/link.ts';
import { startPostgres } from '../test/support/postgres.ts';

const CALLS_PER_JOB = 3;

const { values: flags } = parseArgs({
  options: {
    workers: { type: 'string', default: '1,4' },
    latency: { type: 'string', default: '1000' },
    concurrency: { type: 'string', default: '32' },
    waves: { type: 'string', default: '5' },
    'link-delay': { type: 'string', default: '0' },
    jobs: { type: 'string', default: 'map' },
    accounts: { type: 'boolean' },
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

const budget = { usd: 1000 };
/** With --accounts, each run is charged to an account of its own. */
const payer = () => (flags.accounts ? { accounts: [randomUUID()] } : {});

/** The ways to hand in work. Each resolves with the results. */
const SUBMITTERS = {
  map: async ({ queue }, inputs) => (await queue.map('lookup', inputs, { budget, ...payer() })).results,
  runs: ({ queue }, inputs) =>
    Promise.all(inputs.map(async (input) => (await queue.submit('lookup', input, { budget, ...payer() })).result)),
  conversations: ({ runtime }, inputs) =>
    Promise.all(
      inputs.map(async (input) => {
        const conversation = runtime.conversation('lookup', randomUUID());
        await conversation.post(input, payer());
        return conversation.result();
      }),
    ),
};
if (!Object.hasOwn(SUBMITTERS, flags.jobs)) throw new Error(`--jobs is one of ${Object.keys(SUBMITTERS).join(', ')}.`);

async function runJobs(clients, count) {
  const inputs = Array.from({ length: count }, (_, index) => `job ${index}`);
  const results = await SUBMITTERS[flags.jobs](clients, inputs);
  const wrong = results.find(({ status, text }) => status !== 'completed' || text !== 'Found it.');
  if (wrong) throw new Error(`A job went wrong: ${JSON.stringify(wrong)}`);
}

function busyAndTotal() {
  const sum = (pick) => cpus().reduce((total, { times }) => total + pick(times), 0);
  return [
    sum(({ user, nice, sys, irq }) => user + nice + sys + irq),
    sum((times) => Object.values(times).reduce((a, b) => a + b)),
  ];
}

async function measure(database, model, workers) {
  const stops = [];
  const link = await startLink(database, Number(flags['link-delay']));
  const ledger = link.url;
  const clients = { queue: await connectQueue({ ledger }), runtime: await createRuntime({ ledger, threads: 0 }) };
  try {
    while (stops.length < workers) stops.push(await startWorker(ledger, model));
    const slots = workers * concurrency;
    const jobs = slots * waves;
    await runJobs(clients, slots);
    const [before, began] = [busyAndTotal(), performance.now()];
    const traffic = await link.count(() => runJobs(clients, jobs));
    const rate = (jobs * 1000) / (performance.now() - began);
    const [busy, total] = busyAndTotal().map((ticks, index) => ticks - before[index]);
    const ideal = (slots * 1000) / (CALLS_PER_JOB * latencyMs);
    const percent = (share) => `${Math.round(share * 100)}%`;
    const perJob = (unit) => [traffic.ledger, traffic.queue].map((each) => (each[unit] / jobs).toFixed(1)).join(' + ');
    return [
      workers,
      jobs,
      rate.toFixed(1),
      percent(rate / ideal),
      percent(busy / total),
      perJob('statements'),
      perJob('roundTrips'),
    ];
  } finally {
    await Promise.all([clients.queue.close(), clients.runtime.close(), ...stops.map((stop) => stop())]);
    link.close();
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
  console.log(`${CALLS_PER_JOB} model calls of ${latencyMs} ms a job, ${concurrency} jobs at once on each worker`);
  console.log(`${flags['link-delay']} ms added to each round trip. Counts are for each job: the ledger's + BullMQ's\n`);
  console.log('| Workers | Jobs | Jobs/s | Of the ideal | Machine busy | Statements | Round trips |');
  console.log('|---|---|---|---|---|---|---|');
  for (const workers of flags.workers.split(',').map(Number))
    console.log(`| ${(await measure(flags.ledger ?? (await postgres.database()), model, workers)).join(' | ')} |`);
} finally {
  await Promise.all([model.close(), postgres?.stop()]);
}
