// One life of a random tree. It runs every job to its end, unless it is to be killed first, and writes what it sees amiss.
import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { createRuntime, tool } from 'rookery';
import { randomFrom } from './random.js';
import { storageFaults } from './storage.js';
import { watchEvents } from './watch.js';

const { seed, life, dies, model, dir } = JSON.parse(process.argv[2]);
const note = (line) => appendFileSync(join(dir, 'notes'), `${line}\n`);
/** The tree is the same in every life, and the faults are not. */
const shape = randomFrom(seed);
const faults = randomFrom(seed * 31 + life + 1e6);

const nested = () => Array.from({ length: 20_000 }).reduce((inner) => [inner], []);
const BAD_VALUES = [
  nested,
  () => Promise.reject(Object.assign(new Error('deep'), { cause: nested() })),
  () => Promise.reject(new Proxy({}, { get: () => JSON.parse('') })),
  () => ({ big: 10n ** 30n, half: '\ud800\0', fn() {} }),
];

function effect(name, options) {
  async function execute({ token }, { idempotencyKey }) {
    note(`${name} ${token} ${idempotencyKey}`);
    await new Promise((resolve) => setTimeout(resolve, faults.below(8)));
    return faults.chance(0.05) ? faults.pick(...BAD_VALUES)() : `${name} ${token} ${'x'.repeat(300)}`;
  }
  return tool({ name, description: name, execute, ...options });
}

const sandbox = {
  async run(argv) {
    note(`block ${/t\d+/.exec(argv.at(-1))}`);
    return { output: 'ran', exitCode: 0 };
  },
};

const someSettings = () => ({
  mode: shape.pick('tools', 'tools', 'code'),
  toolExecution: shape.pick('sequential', 'parallel'),
  responseMode: shape.pick('text', 'blocks'),
  textFlushInterval: shape.pick(0, 0, 3),
  guardrailWindow: shape.pick(undefined, 12),
  model: { ...model, maxOutputTokens: 200, contextWindow: shape.pick(undefined, 1_500) },
  supervision: {
    strategy: shape.pick('one_for_one', 'one_for_all', 'rest_for_one'),
    onExhausted: shape.pick('report', 'report', 'escalate'),
    maxRestarts: shape.pick(0, 1, 3),
    backoffMs: 1,
  },
});
const someChild = () => ({
  ...someSettings(),
  inheritTools: shape.chance(0.8),
  sharedConversation: shape.chance(0.4),
  restart: shape.pick('on_failure', 'on_failure', 'never'),
});

const events = watchEvents((fault) => note(`FAULT ${fault}`));
const workers = new Map();
process.on('worker', (worker) => {
  const { threadId } = worker;
  workers.set(
    threadId,
    worker.once('exit', () => workers.delete(threadId)),
  );
});
const isStorageError = (error) => /^ledger_/.test(error?.code);
const logger = {
  debug() {},
  info() {},
  warn() {},
  error: ({ err }, message) => isStorageError(err) || note(`FAULT ${message}: ${err?.message}`),
};
const limits = { maxConcurrentRequests: shape.pick(undefined, 1, 3), maxDelegations: 8, maxDepth: 2 };
const runtime = await createRuntime({
  threads: shape.pick(1, 1, 2, 0),
  ledger: join(dir, 'ledger.db'),
  limits,
  logger,
});
const storage = storageFaults(join(dir, 'ledger.db'), faults);

const firstBudget = shape.pick(undefined, 9_000, 30_000);
const leadOptions = {
  ...someSettings(),
  id: 'lead',
  mode: 'tools',
  maxRounds: 8,
  broadcast: onEvent,
  retry: shape.pick({ attempts: 2, backoffMs: 1 }, { backoffMs: 1 }),
  budget: firstBudget && { tokens: firstBudget },
  code: { workspace: join(dir, 'workspace'), sandbox },
  tools: [effect('read', { replay: 'safe' }), effect('push'), effect('deploy', { needsApproval: true })],
  gate: shape.pick(undefined, () => 'allow'),
  sanitizeOutput: (text) => text.replaceAll('SECRET', '***'),
  checkGuardrail: (text) => ({ safe: !text.includes('BANNED'), label: 'banned' }),
  subAgents: {
    a: { description: 'a', ...someChild() },
    b: { description: 'b', ...someChild(), budget: shape.pick(undefined, { tokens: 6_000 }) },
  },
};
const guarded = shape.chance(0.6);
if (!guarded) Object.assign(leadOptions, { sanitizeOutput: undefined, checkGuardrail: undefined });
note(`guarded ${guarded}`);
const children = Array.from({ length: shape.below(4) }, (_, n) => ({ id: `own${n}`, ...someChild() }));

const engines = new Set();
let mischief = 4;
let countdown = dies ? faults.below(120) : -1;

/** Until the storage has failed, whatever a result says is also in the ledger. */
let storageIsSound = true;

function noteForOracle({ type, engineId, result }) {
  if (type === 'task_progressed' || type === 'tool_start') note(`acts ${engineId}`);
  if (type !== 'turn_complete') return;
  const { status, reason, text, rounds, toolResults } = result;
  if (status === 'completed') note(`result ${JSON.stringify({ engineId, text, rounds, tools: toolResults.length })}`);
  if (storageIsSound && reason === 'The call was cancelled.') note(`cancelled ${engineId}`);
}

function decide(event) {
  const decision = Number(event.args.token.slice(1)) % 2 ? runtime.deny : runtime.approve;
  decision(event.approvalId).catch((error) => {
    if (isStorageError(error)) setTimeout(decide, 5, event);
    else if (!['approval_withdrawn', 'closed'].includes(error.code)) note(`FAULT ${error.code}`);
  });
}

function breakStorage(fault) {
  storageIsSound = false;
  fault();
}

function onEvent(event) {
  if (guarded && /SECRET|BANNED/.test(JSON.stringify(event))) note(`FAULT a guarded word is in ${event.type}`);
  events.see(event);
  noteForOracle(event);
  if (countdown-- === 0) process.kill(process.pid, 'SIGKILL');
  if (event.type === 'approval_requested') setTimeout(decide, faults.below(10), event);
  if (mischief === 0 || !faults.chance(0.02)) return;
  mischief--;
  const tree = (engine) => [engine, ...engine.children.flatMap(tree)];
  const victim = faults.pick(...[...engines].flatMap(tree));
  const act = faults.pick(
    () => workers.get(victim.threadId)?.terminate(),
    () => workers.get(victim.threadId)?.terminate(),
    () => victim.cancel().catch((error) => isStorageError(error) || note(`FAULT ${error.message}`)),
    () => breakStorage(storage.failWrites),
    () => breakStorage(storage.fillDisk),
    // The ledger's thread is one of these.
    () => breakStorage(() => faults.pick(...workers.values())?.terminate()),
    () => victim.stop(),
    () => victim.send(`steer ${life}.${mischief}`).catch(() => {}),
  );
  if (victim) act();
}

/** Runs a job as a patient program would: again after a cancel, a failure or a top-up. */
async function finish(child) {
  for (let tries = 0; tries < 30; tries++) {
    await storage.passed();
    try {
      const lead = await runtime.spawn(leadOptions);
      engines.add(lead);
      const engine = child ? await lead.spawnChild(child) : lead;
      const { status, reason, error } = await engine.runTask(`the job of ${engine.id}`, { taskId: 'job' });
      if (status === 'budget_exceeded') {
        const { usage, budget } = await runtime.inspect('lead', { limit: 1 });
        if (usage.inputTokens + usage.outputTokens > budget.tokens) note('FAULT the budget was overspent');
        if (lead.state !== 'stopped') await lead.setBudget({ tokens: budget.tokens + 15_000 });
      } else if (
        status === 'failed' &&
        !isStorageError(error) &&
        !/^(restarts_exhausted|child_failed|host_lost|rate_limited|server_error|stream_cut)$/.test(error.code)
      ) {
        note(`FAULT ${engine.id} failed: ${error.stack ?? reason}`);
      } else if (!['cancelled', 'failed', 'credit_exhausted'].includes(status)) return;
    } catch (error) {
      if (error.code !== 'engine_stopped' && !isStorageError(error)) throw error;
    }
  }
  note(`FAULT the job of ${child?.id ?? 'lead'} never ended`);
}

/** A run of its own beside the tree. Only a fault of the storage or of its server may keep it from the right answer. */
async function bystander() {
  for (let n = 0, answered = 0; answered < 3; n++) {
    const prompt = `echo ${life}.${n}`;
    await storage.passed();
    const run = async () => (await runtime.spawn({ id: 'bystander', model, retry: { backoffMs: 1 } })).runTask(prompt);
    const { status, text, error } = await run().catch((thrown) => ({ error: thrown }));
    if (!isStorageError(error) || n > 30) answered++;
    const excused = isStorageError(error) || /^(server_error|host_lost)$/.test(error?.code);
    if (!excused && (status !== 'completed' || text !== prompt))
      note(`FAULT a bystander ended ${status}: ${error?.stack ?? text}`);
  }
}

await Promise.all([bystander(), ...[undefined, ...children].map(finish)]);
mischief = 0;
await storage.passed();
await runtime.close();
storage.close();
events.end();
