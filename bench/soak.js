// Waves of children under faults, for as long as asked. Exits 1 if anything is lost or memory is not flat.
import { createRuntime } from 'rookery';
import { findMistake, startModel } from '../dist/bench.js';
import { conclude, countCalls, ledger, logger, problems, readFlags, soak, workers } from './soaking.js';

const ROUNDS = 4;
const SCENARIO = { rounds: ROUNDS, resultBytes: 512, latencyMs: 20, faultRate: 0.05 };

const { minutes, children } = readFlags('node bench/soak.js', 'children', 400);
const injected = { cuts: 0, 429: 0, 500: 0, kills: 0, restarts: 0 };
const server = await startModel(SCENARIO);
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
  const counter = countCalls(() => killHost([lead, ...lead.children]));
  const lead = await runtime.spawn({
    id: `wave-${wave}`,
    model: server.model,
    tools: [counter.tool],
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

  await counter.during(wave, children * ROUNDS, async () => {
    await Promise.all(Array.from({ length: children }, runChild));
    await lead.stop();
  });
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

const { samples, elapsedMinutes } = await soak(minutes, runWave);
await runtime.close();
await server.close();

// A new runtime can see only what reached the file.
const reader = await createRuntime({ threads: 0, ledger });
for (const wave of samples.keys()) await audit(reader, wave);
await reader.close();

const total = samples.length * children;
const summary = [
  `${elapsedMinutes.toFixed(1)} minutes, ${samples.length} waves, ${total} children, ${total * ROUNDS} tool calls`,
  `Faults: ${injected.cuts} cut streams, ${injected[429]} 429s, ${injected[500]} 500s, ${injected.kills} hosts killed under ${injected.restarts} calls`,
];
conclude(summary, samples, injected);
