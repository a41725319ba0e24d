// Waves of children under faults, for as long as asked. Exits 1 if anything is lost or memory is not flat.
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { Command, InvalidArgumentError } from 'commander';
import { createRuntime, tool } from 'rookery';
import {
  describeMachine,
  findMistake,
  liveHeap,
  percentile,
  readMachine,
  startModel,
  TOOL,
  work,
} from '../dist/bench.js';

const ROUNDS = 4;
const SCENARIO = { rounds: ROUNDS, resultBytes: 512, latencyMs: 20, faultRate: 0.05 };
/** The fewest that give each quarter of the run two samples. */
const MIN_WAVES = 8;
const WAVES_PER_KILL = 2;
/** The heap's allowance covers code that is compiled late. The allocator gives pages back slowly, so RSS gets more. */
const ALLOWED_GROWTH_MIB = { heap: 3, rss: 64 };
const LOG_MS = 10_000;

function positive(text) {
  if (Number(text) > 0 && Number.isFinite(Number(text))) return Number(text);
  throw new InvalidArgumentError('Give a number above 0.');
}

const { minutes, children } = new Command('node bench/soak.js')
  .option('--minutes <n>', `how long to run, though never for fewer than ${MIN_WAVES} waves`, positive, 10)
  .option('--children <n>', 'in each wave', (text) => Math.ceil(positive(text)), 400)
  .parse()
  .opts();

const machine = readMachine();
const problems = [];
const injected = { cuts: 0, 429: 0, 500: 0, kills: 0, restarts: 0 };
const workers = new Map();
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
const ledger = join(folder, 'ledger.db');
const server = await startModel(SCENARIO);
const ignore = () => {};
const logger = {
  debug: ignore,
  info: ignore,
  warn: ignore,
  error: (_, message) => problems.push(`Logged: ${message}`),
};
const runtime = await createRuntime({ threads: 2, ledger, logger });

/** A host that is replaced takes its leaks with it, so the first one is never killed. */
let spared;

function killHost(engines) {
  const victim = engines.find(({ threadId }) => threadId !== spared && workers.has(threadId));
  if (!victim) return;
  injected.kills++;
  void workers.get(victim.threadId).terminate();
}

async function runWave(wave) {
  const runs = new Map();
  // A different moment each time, from the wave's first tool call to its last.
  let callsToKill = wave % WAVES_PER_KILL === 0 ? 1 + ((wave * 7919) % (children * ROUNDS)) : 0;
  const unsafe = tool({
    ...TOOL,
    replay: 'unsafe',
    execute(args) {
      const call = `${args.job} round ${args.round}`;
      runs.set(call, (runs.get(call) ?? 0) + 1);
      if (--callsToKill === 0) killHost([lead, ...lead.children]);
      return work(args);
    },
  });
  const lead = await runtime.spawn({
    id: `wave-${wave}`,
    model: server.model,
    tools: [unsafe],
    retry: { backoffMs: 5 },
  });
  spared ??= lead.threadId;
  lead.on('model_retry', ({ error }) => injected[error.status ?? 'cuts']++);
  lead.on('engine_restarted', () => injected.restarts++);

  async function runChild(_, index) {
    const job = `job-${wave}-${index}`;
    const child = await lead.spawnChild({ id: job, inheritTools: true });
    const { status, reason, text } = await child.runTask(job);
    const mistake = status === 'completed' ? findMistake(job, ROUNDS, { text }) : `${job} ended ${status}: ${reason}`;
    if (mistake) problems.push(mistake);
  }

  await Promise.all(Array.from({ length: children }, runChild));
  await lead.stop();
  for (const [call, count] of runs) if (count > 1) problems.push(`The unsafe tool ran ${count} times for ${call}`);
  if (runs.size !== children * ROUNDS)
    problems.push(`Wave ${wave} made ${runs.size} of ${children * ROUNDS} tool calls`);
}

/** Each child must have its prompt, replies and tool results, in order, once each, and no step left open. */
async function audit(reader, wave) {
  const expected = `input ${'model tool '.repeat(ROUNDS)}model `;
  const found = new Map();
  let after;
  do {
    const page = await reader.inspect(`wave-${wave}`, { after });
    for (const { nodeId, kind, status } of page.steps) {
      if (kind === 'model' && (status === 'failed' || status === 'lost')) continue;
      found.set(nodeId, `${found.get(nodeId) ?? ''}${status === 'done' ? kind : `${kind}(${status})`} `);
    }
    after = page.next;
  } while (after !== undefined);
  for (let index = 0; index < children; index++) {
    const id = `wave-${wave}/job-${wave}-${index}`;
    if (found.get(id) !== expected) problems.push(`The ledger's steps for ${id} are: ${found.get(id) ?? 'none'}`);
  }
}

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
const elapsedMinutes = (performance.now() - start) / 60_000;
await runtime.close();
await server.close();

// A new runtime can see only what reached the file.
const reader = await createRuntime({ threads: 0, ledger });
for (const wave of samples.keys()) await audit(reader, wave);
await reader.close();

const ranToItsEnd = problems.length === 0;
const total = samples.length * children;
console.log(describeMachine(machine));
console.log(
  `${elapsedMinutes.toFixed(1)} minutes, ${samples.length} waves, ${total} children, ${total * ROUNDS} tool calls`,
);
console.log(
  `Faults: ${injected.cuts} cut streams, ${injected[429]} 429s, ${injected[500]} 500s, ${injected.kills} hosts killed under ${injected.restarts} calls`,
);
if (ranToItsEnd) {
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
  console.log([...problems.slice(0, 20), `Problems: ${problems.length}. The ledger is kept in ${folder}.`].join('\n'));
  process.exitCode = 1;
}
