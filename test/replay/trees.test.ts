// Random trees are recorded, and each must replay as the same. REPLAY_SEEDS=500 tries more.
import { content, type Engine, sleep, waitFor } from 'rookery';
import { replay } from 'rookery/testing';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { randomFrom } from '../chaos/random.js';
import { PNG } from '../support/files.js';
import { tempDir } from '../support/harness.js';
import { calls, down, quickTool } from '../support/scripts.js';
import { exported, record } from './support.js';

const FIRST = Number(process.env.REPLAY_FIRST ?? 0);
const SEEDS = Number(process.env.REPLAY_SEEDS ?? 12);

const parameters = z.object({ n: z.number() });

/** `effects` counts all that a replay must not do again. No two results of a tool are alike. */
function agentFor({ chance, pick }, effects) {
  const counted = (name, execute, options = {}) =>
    quickTool(name, (args) => execute(++effects.count, args), { parameters, ...options });
  const tools = [
    counted('count', (count) => ({ count, padding: 'x'.repeat(600) })),
    counted('pay', (count, { n }) => `paid ${n}, receipt ${count}`, { needsApproval: true }),
    counted('ask', () => waitFor()),
    counted('nap', () => sleep({ ms: 1 })),
    counted('shoot', (count) =>
      content([
        { type: 'text', text: `shot ${count}` },
        { type: 'image', data: PNG },
      ]),
    ),
    counted('fail', (count) => new Error(`failure ${count}`)),
    counted('barred', () => 'never'),
  ];
  const sandbox = { run: async () => ({ output: `ran ${++effects.count}`, exitCode: pick(0, 0, 1) }) };
  const coder = {
    description: 'Codes',
    mode: 'code',
    code: { workspace: tempDir(), sandbox, verify: 'check' },
    maxRounds: 4,
  };
  const worker = { description: 'Works', inheritTools: true, maxRounds: 5, sharedConversation: chance(0.2) };
  const judge = { description: 'Judges', output: z.object({ fine: z.boolean() }), maxRounds: 4 };
  const sales = { description: 'Sells', systemPrompt: 'Sales', inheritTools: true };
  const billing = {
    description: 'Bills',
    systemPrompt: ({ context }) => `Billing ${context}`,
    tools,
    handoffs: { sales },
  };
  sales.handoffs = { billing };
  return {
    systemPrompt: 'Lead',
    tools,
    maxRounds: 9,
    toolExecution: pick('sequential', 'parallel'),
    gate: ({ name }) => (name === 'barred' ? { deny: 'no' } : 'allow'),
    subAgents: { worker, coder, judge },
    handoffs: { billing },
  };
}

function modelFor({ below, chance, pick }, meddle) {
  let delegations = 0;
  function callOf({ tools, messages }) {
    const name = chance(0.05) ? 'unheard_of' : pick(...tools);
    const id = pick('nobody', ...(JSON.stringify(messages).match(/(worker|coder|judge)-s\d+/g) ?? []));
    if (name === 'delegate' && delegations++ < 6)
      return [
        name,
        { agent: pick('worker', 'worker', 'coder', 'judge'), task: `Task ${below(2)}`, background: chance(0.5) },
      ];
    if (name === 'wait_for_agents' || name.startsWith('transfer')) return [name, {}];
    if (/_agent$|read_report/.test(name)) return [name, { id, ...(name === 'message_agent' && { text: 'Hurry.' }) }];
    return [name, chance(0.05) ? { n: 'no number' } : { n: below(2) }];
  }
  return async (request) => {
    const { system, tools, messages } = request;
    await meddle();
    if (chance(0.08)) return pick(down, { text: 'Half', cut: 'close' });
    if (chance(0.01)) return { error: { status: 400 } };
    if (system.startsWith('Summarise')) return `Summary ${below(100)}`;
    if (/fenced/.test(system)) return chance(0.6) ? `\`\`\`bash\necho ${below(3)}\n\`\`\`` : 'Coded.';
    if (tools.length === 0) return pick('{"fine":true}', 'No JSON');
    if (chance(0.25)) return { text: `Answer ${messages.length}`, finishReason: chance(0.1) ? 'length' : undefined };
    const offered = tools.includes('delegate') ? [...tools, 'delegate', 'delegate', 'delegate'] : tools;
    return calls(...Array.from({ length: 1 + below(3) }, () => callOf({ tools: offered, messages })));
  };
}

const seen = new Set();

test.each(Array.from({ length: SEEDS }, (_, n) => FIRST + n))(
  'tree %i replays as the same, from the ledger and from its export',
  async (seed) => {
    const random = randomFrom(seed);
    const { chance, pick } = random;
    const effects = { count: 0 };
    let lead: Engine;
    async function meddle() {
      if (chance(0.08)) await lead.send(`Steer ${random.below(100)}`);
      if (chance(0.015)) void lead.cancel();
    }
    const options = agentFor(random, effects);
    const { server, ledger, agent } = await record(
      modelFor(random, meddle),
      options,
      async (engine, runtime) => {
        lead = engine;
        lead.on('event', ({ type }) => seen.add(type));
        lead.on('wait_started', ({ wait: { id, kind } }) => {
          if (kind === 'sleep') return undefined;
          const decide = pick(
            () => runtime.approve(id),
            () => runtime.deny(id, 'no'),
            () => runtime.approve(id, { args: { n: 7 } }),
          );
          return (kind === 'answer' ? runtime.answer(id, `answer ${++effects.count}`) : decide()).catch(() => {});
        });
        for (const prompt of ['One.', 'Two.', 'Three.']) await lead.runTask(prompt, { context: prompt });
      },
      { contextWindow: 4000 },
    );

    const done = [server.requests.length, effects.count];
    const { file } = await exported(ledger);
    for (const source of ['lead', file]) {
      const { same, differences, before, after } = await replay(source, { ledger, agent, models: 'recorded' });
      expect([differences, same]).toEqual([[], true]);
      expect([after.rounds, after.results.map(({ text }) => text)]).toEqual([
        before.rounds,
        before.results.map(({ text }) => text),
      ]);
    }
    expect([server.requests.length, effects.count]).toEqual(done);
  },
);

test.skipIf(SEEDS < 12)('those trees had each kind of step', () => {
  const kinds = [
    'handed_off',
    'context_compacted',
    'approval_decided',
    'wait_ended',
    'model_retry',
    'nudge',
    'engine_spawned',
  ];
  expect([...seen]).toEqual(expect.arrayContaining(kinds));
});
