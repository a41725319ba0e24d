// Random trees under random faults. A seed fixes the tree and the odds; the threads' timing still differs from run to run.
import { appendFileSync, mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { expect, test } from 'vitest';
import { openLedger } from '../../src/ledger/open.js';
import { serve, tempDir } from '../support/harness.js';
import { runProgram } from '../support/node.js';
import { randomFrom } from './random.js';

const FIRST = Number(process.env.CHAOS_FIRST ?? 0);
const seeds = Array.from({ length: Number(process.env.CHAOS_SEEDS ?? 6) }, (_, n) => FIRST + n);

const BAD_ARGUMENTS = [
  `{"token":${'['.repeat(5000)}${']'.repeat(5000)}}`,
  '{"token":12345678901234567890}',
  '{"token":',
];

/** A model with no memory, so that any request has an answer. Each action that it asks for has a token of its own. */
function randomModel({ chance, pick, below }) {
  let tokens = 0;
  /** The requests that are still to meet an outage. */
  let outage = 0;
  const action = (tools) => {
    const name = pick(...tools.filter((offered) => !/_agent$|report/.test(offered)));
    if (chance(0.04)) return { name, args: pick(...BAD_ARGUMENTS) };
    if (name === 'delegate')
      return { name, args: { agent: pick('a', 'b'), task: `task ${++tokens}`, background: chance(0.3) } };
    return { name, id: pick(undefined, 'call_0'), args: name === 'wait_for_agents' ? {} : { token: `t${++tokens}` } };
  };
  return ({ tools, system, prompt }) => {
    if (outage === 0 && chance(0.01)) outage = 2 + below(6);
    if (outage > 0 && outage--) return { error: { status: 503 } };
    if (prompt.startsWith('echo ')) return prompt;
    const text = [
      '# Note\n\nthe ',
      'SEC',
      'RET is ',
      chance(0.03) ? 'BAN' : 'BUN',
      'NED, and that is all there is to it',
    ];
    const reply = { text, latencyMs: below(6), pieceMs: pick(0, 0, 1) };
    if (chance(0.18)) {
      const error = { status: pick(429, 429, 500, 500, 402), headers: { 'retry-after-ms': '5' } };
      return pick({ ...reply, cut: true }, { ...reply, cut: 'close' }, { error }, { error });
    }
    if (system.startsWith('Summarise') || chance(0.3)) return reply;
    if (tools.length > 0) return { ...reply, toolCalls: Array.from({ length: 1 + below(3) }, () => action(tools)) };
    return system ? { ...reply, text: [...text, `\n\`\`\`sh\necho t${++tokens}\n\`\`\``] } : reply;
  };
}

/** Within a task, no reply may follow another unless each of the first's calls has had exactly one step, or someone has spoken. */
function checkSteps(id, steps) {
  let owed = [];
  let answerable = false;
  for (const { kind, status, message, data } of steps) {
    if (kind === 'input') answerable = true;
    if (kind === 'tool' && status !== 'begun') {
      expect(owed, `${id} answered a call twice`).toContain(data.callId);
      owed = owed.filter((callId) => callId !== data.callId);
      answerable = true;
    }
    if (kind !== 'model') continue;
    expect({ id, owed, answerable, status }).toEqual({
      id,
      owed: [],
      answerable: true,
      status: expect.not.stringMatching('begun'),
    });
    if (status === 'done') [owed, answerable] = [(message.toolCalls ?? []).map((call) => call.id), false];
  }
}

/** As `rookery cancel` does while no process is running the tree. Returns the delegated children that this ended. */
async function cancelOffline(path, { pick }) {
  const ledger = await openLedger(path, { thread: false });
  try {
    // The process may have been killed during a fault, or before its first write.
    new Database(path).exec('DROP TRIGGER IF EXISTS fault').close();
    if (!(await ledger.call('node', { id: 'lead' }))) return [];
    const { nodes } = await ledger.call('inspect', { runId: 'lead' });
    const { id } = pick(...nodes);
    await ledger.call('cancel', { id });
    return nodes
      .filter((node) => `${node.id}/`.startsWith(`${id}/`) && node.status === 'interrupted')
      .map((node) => node.id);
  } finally {
    await ledger.close();
  }
}

/** The program asks again for its own engines' tasks, but no one asks again for a delegated child's. */
function checkCancels(notes) {
  const cancelled = new Set();
  for (const [what, id] of notes.map((line) => line.split(' '))) {
    if (what === 'cancelled' && /-s\d+$/.test(id)) cancelled.add(id);
    if (what === 'acts') expect(cancelled.has(id), `${id} acted after it was cancelled`).toBe(false);
  }
}

function checkResults(node, steps, results) {
  const replies = steps.filter(({ kind, status }) => kind === 'model' && status === 'done');
  const tools = steps.filter(({ kind }) => kind === 'tool').length;
  const stored = { engineId: node.id, text: replies.at(-1)?.message.content, rounds: replies.length, tools };
  for (const result of results.filter(({ engineId }) => engineId === node.id))
    expect({ ...result, status: 'completed' }).toEqual({ ...stored, status: node.status });
}

async function checkLedger(path, guarded, results) {
  const database = new Database(path);
  expect(database.prepare('SELECT * FROM rookery_holds').all(), 'a reservation is left').toEqual([]);
  database.close();
  const ledger = await openLedger(path, { thread: false, create: false });
  try {
    const run = await ledger.call('inspect', { runId: 'lead' });
    const tokens = ({ inputTokens = 0, outputTokens = 0 } = {}) => inputTokens + outputTokens;
    expect(tokens(run.usage)).toBe(run.steps.reduce((sum, { usage }) => sum + tokens(usage), 0));
    expect(tokens(run.usage)).toBeLessThanOrEqual(run.budget?.tokens ?? Number.POSITIVE_INFINITY);
    expect(run.nodes.filter(({ status }) => status === 'interrupted').map(({ id }) => id)).toEqual([]);
    expect(run.pendingApprovals).toBe(0);
    const steers = [];
    for (const node of run.nodes) {
      const { id } = node;
      const { steps } = await ledger.call('transcript', { nodeId: id, limit: 1_000 });
      checkSteps(id, steps);
      checkResults(node, steps, results);
      steers.push(...steps.filter(({ label }) => label === 'steer').map(({ message }) => message.content));
      if (guarded) expect(JSON.stringify(steps)).not.toMatch(/SECRET|BANNED/);
    }
    expect(steers).toEqual([...new Set(steers)]);
  } finally {
    await ledger.close();
  }
}

test.each(seeds)('the invariants hold for the tree and the faults of seed %i', async (seed) => {
  const random = randomFrom(seed + 5e6);
  const kills = random.pick(0, 1, 1, 2);
  const server = await serve(randomModel(random), { record: false });
  const dir = tempDir();
  mkdirSync(join(dir, 'workspace'));

  for (let life = 0, ended = false; !ended; life++) {
    const input = { seed, life, dies: life < kills, model: server.model, dir };
    const { stderr, code, signal } = await runProgram(new URL('program.js', import.meta.url), input);
    expect({ stderr, exit: signal ?? code }).toEqual({ stderr: '', exit: input.dies && signal ? 'SIGKILL' : 0 });
    ended = !signal;
    const cancelled = !ended && random.chance(0.4) ? await cancelOffline(join(dir, 'ledger.db'), random) : [];
    for (const id of cancelled) appendFileSync(join(dir, 'notes'), `cancelled ${id}\n`);
  }

  const notes = readFileSync(join(dir, 'notes'), 'utf8').split('\n');
  const tokensOf = (pattern) => notes.filter((line) => pattern.test(line)).map((line) => line.split(' ')[1]);
  expect(notes.filter((line) => line.startsWith('FAULT'))).toEqual([]);
  expect(server.rejected).toEqual([]);
  const unsafe = tokensOf(/^(push|deploy|block) /);
  expect(unsafe, 'an unsafe action ran twice').toEqual([...new Set(unsafe)]);
  expect(tokensOf(/^deploy t\d*[13579] /), 'a denied call ran').toEqual([]);
  expect(new Set(notes.filter((line) => line.startsWith('read '))).size, 'a rerun had a new key').toBe(
    new Set(tokensOf(/^read /)).size,
  );
  checkCancels(notes);
  const results = notes
    .filter((line) => line.startsWith('result '))
    .map((line) => JSON.parse(line.slice('result '.length)));
  await checkLedger(join(dir, 'ledger.db'), notes.includes('guarded true'), results);
});
