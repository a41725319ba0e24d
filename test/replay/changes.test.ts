import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { createAnthropic } from '@ai-sdk/anthropic';
import { sleep, workspaceTools } from 'rookery';
import { replay } from 'rookery/testing';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { atRest, desk, onBothStores, say } from '../agents/support.js';
import { tempDir } from '../support/harness.js';
import { calls, quickTool } from '../support/scripts.js';
import { record, told } from './support.js';

const recorded = { models: 'recorded' };
const parameters = z.object({ a: z.number(), b: z.number().optional() });

function counting(name, options = {}) {
  let runs = 0;
  return quickTool(name, () => `${name} ${++runs}`, { parameters, ...options });
}

describe('with recorded models', () => {
  /** The lead's steps are the prompt, a reply, `look`, a reply, `delegate`, a reply, `pay` and the answer. */
  async function tree() {
    const tools = [counting('look'), counting('pay', { needsApproval: true })];
    const aide = { description: 'Aide', systemPrompt: 'Aide', tools: [counting('fetch')] };
    const script = [
      calls(['look', { a: 1 }]),
      calls(['delegate', { agent: 'aide', task: 'Fetch.' }]),
      calls(['fetch', { a: 1 }]),
      'Fetched.',
      calls(['pay', { a: 1 }]),
      'Paid.',
    ];
    const { ledger, agent } = await record(
      script,
      { systemPrompt: 'Lead', tools, subAgents: { aide } },
      (engine, runtime) =>
        engine
          .on('approval_requested', ({ approvalId }) => runtime.approve(approvalId))
          .runTask('Go.', { taskId: 't' }),
    );
    return {
      tools,
      aide,
      again: (changes) => replay('lead', { ledger, agent: { ...agent, ...changes }, ...recorded }),
    };
  }

  test('the same options give the same results and usage, with no key', async () => {
    const { again } = await tree();
    const { same, before, after } = await again({ model: 'gpt-4o' });
    expect([same, after]).toEqual([true, before]);
    expect(before).toMatchObject({
      rounds: 6,
      toolCalls: 4,
      results: [{ engineId: 'lead', taskId: 't', status: 'completed', text: 'Paid.' }],
    });
    expect(before.results[0].usage).toEqual(before.usage);
  });

  test("a changed system prompt or model is reported once, at its engine's first request", async () => {
    const { again, aide } = await tree();
    expect(told(await again({ systemPrompt: 'Boss' }))).toEqual(['system_prompt lead 2']);
    expect(told(await again({ subAgents: { aide: { ...aide, systemPrompt: 'Helper' } } }))).toEqual([
      'system_prompt lead/aide-s5 2',
    ]);
    expect(told(await again({ model: 'gpt-5' }))).toEqual(['model lead 2', 'model lead/aide-s5 2']);
  });

  test('a changed tool schema is reported at the first request, and at a call that no longer fits', async () => {
    const {
      again,
      tools: [look, pay],
    } = await tree();
    const replayed = await again({ tools: [look, { ...pay, parameters: parameters.required() }] });
    expect(told(replayed)).toEqual(['tools lead 2', 'tool_result lead 7']);
    expect(replayed.differences).toMatchObject([
      { message: 'The tool pay has another schema or description.' },
      { before: 'pay 1', after: expect.stringContaining('arguments for pay are invalid') },
    ]);
  });

  test('a removed tool is reported at the first request, and at its call', async () => {
    const {
      again,
      tools: [, pay],
    } = await tree();
    const replayed = await again({ tools: [pay] });
    expect([replayed.same, ...told(replayed)]).toEqual([false, 'tools lead 2', 'tool_result lead 3']);
    expect(replayed.differences).toMatchObject([
      { message: 'The tool look has been removed.' },
      { after: expect.stringContaining('no tool named look') },
    ]);
  });

  test('an approval that has come or gone, a gate, a limit, a guardrail and an outcome check each show', async () => {
    const {
      again,
      tools: [look, pay],
    } = await tree();
    expect(
      told(
        await again({
          tools: [
            { ...look, needsApproval: true },
            { ...pay, needsApproval: false },
          ],
        }),
      ),
    ).toEqual(['approval lead 3', 'approval lead 7']);
    expect(told(await again({ gate: ({ name }) => (name === 'pay' ? { deny: 'no' } : 'allow') }))).toEqual([
      'tool_result lead 7',
    ]);
    expect(told(await again({ maxRounds: 3 }))).toEqual(['reply lead 8', 'status lead 8']);
    expect((await again({ checkGuardrail: (text) => ({ safe: text !== 'Paid.' }) })).after.results[0].status).toBe(
      'guardrail_blocked',
    );
    expect(told(await again({ outcomeChecks: [({ text }) => (text === 'Paid.' ? 'curt' : undefined)] }))).toEqual([
      'outcome lead 8',
    ]);
  });

  test('a task that would go on past its recording fails, and says so', async () => {
    const { ledger, agent } = await record(['{"n":1}'], {}, (engine) =>
      engine.runTask('Go.', { output: z.object({ n: z.number() }) }),
    );
    expect((await replay('lead', { ledger, agent, ...recorded })).after.results[0].output).toEqual({ n: 1 });
    const { after, differences } = await replay('lead', {
      ledger,
      agent: { ...agent, output: z.object({ n: z.string() }) },
      ...recorded,
    });
    expect([differences[0].kind, after.results[0].error.code]).toEqual(['input', 'not_recorded']);
  });

  test("a program's own children are replayed, and those of its tools are not", async () => {
    const spawner = quickTool(
      'spawn',
      async (_, { spawnChild }) => (await (await spawnChild()).runTask('Inner.')).text,
    );
    const script = ({ prompt, round }) => (prompt === 'Outer.' && round === 0 ? calls('spawn') : 'Done.');
    const own = { systemPrompt: 'Own', inheritTools: true };
    const { ledger, agent } = await record(script, { tools: [spawner] }, async (lead) =>
      (await lead.spawnChild({ id: 'a/b', ...own })).runTask('Outer.'),
    );
    const replayed = await replay('lead', { ledger, agent, ...recorded, child: () => own });
    expect([replayed.same, replayed.after.rounds]).toEqual([true, 2]);
    expect((await replay('lead', { ledger, agent, ...recorded })).differences).toMatchObject([
      { kind: 'system_prompt' },
    ]);
  });
});

describe('with live models', () => {
  test('each call gets the next recorded result of the same name and arguments, or an error', async () => {
    const before = [calls(['look', '{"a":1,"b":2}'], ['look', '{"a":1,"b":2}']), 'Old.'];
    const same = ['look', '{ "b": 2, "a": 1 }'];
    const heard = [];
    const { ledger, agent } = await record([...before, calls(same, ['look', { a: 9 }], same, same), 'New.'], {
      tools: [counting('look')],
    });
    const { after, differences } = await replay('lead', {
      ledger,
      agent: { ...agent, broadcast: (event) => heard.push(event) },
    });
    expect(after.results[0].toolResults.map(({ result }) => result)).toEqual([
      'look 1',
      expect.stringContaining('no result for this tool'),
      'look 2',
      'look 2',
    ]);
    expect([told({ differences }), heard]).toEqual([['tool_calls lead 2'], []]);
  });

  test('a new prompt is no difference by itself, other words are one, and compare has the last word', async () => {
    const { ledger, agent } = await record(({ system }) => (system === 'Shout' ? 'DONE.' : 'Done.'), {});
    const under = (systemPrompt, more = {}) => replay('lead', { ledger, agent: { ...agent, systemPrompt }, ...more });
    expect((await under('Be kind')).same).toBe(true);
    expect(await under('Shout')).toMatchObject({
      same: false,
      differences: [{ kind: 'reply', before: 'Done.', after: 'DONE.' }],
    });
    const compare = (...sides) =>
      new Set(sides.slice(0, 2).map(({ results }) => results[0].text.toLowerCase())).size === 1;
    expect(await under('Shout', { compare })).toMatchObject({ same: true, differences: [{ kind: 'reply' }] });
    await expect(under('Shout', { compare() {} })).rejects.toThrow('compare must return true or false');
    expect((await under('Shout', { budget: { tokens: 10 } })).after.results[0].status).toBe('budget_exceeded');
  });

  test('steering comes where it came, a child keeps its name and results under other words, and a sleep takes no time', async () => {
    const lead = { send: async (_text) => {} };
    let isReplay = false;
    const nap = quickTool('nap', () => sleep({ ms: isReplay ? 1e9 : 1 }));
    async function script({ system, prompt, messages }) {
      if (system === 'Aide') return messages.length === 2 ? calls('nap') : 'Rested.';
      if (messages.length === 1 && !isReplay) await lead.send('And be quick.');
      if (messages.length === 1) return calls(['delegate', { agent: 'aide', task: isReplay ? 'Rest now.' : 'Rest.' }]);
      return `After: ${prompt}`;
    }
    const subAgents = { aide: { description: 'Aide', systemPrompt: 'Aide', tools: [nap] } };
    const { ledger, agent } = await record(script, { subAgents }, (engine) => {
      lead.send = (text) => engine.send(text);
      return engine.runTask('Go.');
    });
    isReplay = true;
    const { before, after } = await replay('lead', { ledger, agent });
    expect(after.results[0]).toMatchObject({
      text: 'After: And be quick.',
      toolResults: [{ result: before.results[0].toolResults[0].result }],
    });
  });

  test("an isolated child's edits are neither made nor applied again", async () => {
    const folder = tempDir();
    const script = ({ system, round }) =>
      system === 'Editor'
        ? [calls(['write_file', { path: 'a.txt', content: 'new' }]), 'Written.'][round]
        : [
            calls(['delegate', { agent: 'editor', task: 'Write.' }]),
            calls(['apply_changes', { id: 'editor-s3' }]),
            'Applied.',
          ][round];
    const editor = {
      description: 'Edits',
      systemPrompt: 'Editor',
      isolate: true,
      tools: workspaceTools(folder, { write: true }),
    };
    const { ledger, agent } = await record(script, { subAgents: { editor } }, (engine, runtime) =>
      engine.on('approval_requested', ({ approvalId }) => runtime.approve(approvalId)).runTask('Go.'),
    );
    writeFileSync(join(folder, 'a.txt'), 'edited since');
    for (const models of ['live', 'recorded'])
      expect((await replay('lead', { ledger, agent, models })).differences).toEqual([]);
    expect(readFileSync(join(folder, 'a.txt'), 'utf8')).toBe('edited since');
  });

  test('what would run a tool or lose a history is refused', async () => {
    const { ledger, agent } = await record(['Done.'], {}, (engine) =>
      engine.turn([{ role: 'user', content: 'Hi.' }], 'Go.'),
    );
    await expect(replay('lead', { ledger, agent })).rejects.toMatchObject({ code: 'not_replayable' });
    expect((await replay('lead', { ledger, agent, ...recorded })).same).toBe(true);
    const plain = await record(['Done.'], {});
    const anthropic = createAnthropic({ baseURL: plain.server.url, apiKey: 'key' });
    const remote = { model: anthropic('claude-sonnet-4-5'), tools: { search: anthropic.tools.webSearch_20250305() } };
    await expect(replay('lead', { ledger: plain.ledger, agent: remote })).rejects.toThrow(
      'The provider would run search itself',
    );
  });
});

onBothStores((newLedger) => {
  test('a conversation replays with its answers and its context, as far as the wait that it is in', async () => {
    const ledger = await newLedger();
    const systemPrompt = ({ context }) => `For ${context}`;
    const { chat, runtime, server, tools, ran } = await desk(ledger, { agent: { systemPrompt } });
    await runtime.answer((await say(chat, 'ask one', { context: 'ann' })).waits[0].id, 'blue');
    await chat.result();
    await chat.post('pay two', { context: 'bob' });
    await atRest(runtime, chat);
    const { version } = await runtime.inspect(chat.id);
    for (const models of ['live', 'recorded']) {
      const { differences, before, after } = await replay(chat.id, {
        ledger,
        agent: { model: server.model, tools, systemPrompt },
        models,
      });
      expect([differences, before.results.map(({ status }) => status), after.results[0].text]).toEqual([
        [],
        ['completed', 'unfinished'],
        'got blue',
      ]);
    }
    expect([ran.length, (await runtime.inspect(chat.id)).version, (await chat.waits()).length]).toEqual([
      1,
      version,
      1,
    ]);
  });
});

test('the source ledger is only read, so one that is missing or of an older format is refused', async () => {
  const { ledger, agent } = await record(() => 'Done.', {});
  const old = join(tempDir(), 'old.db');
  writeFileSync(old, gunzipSync(readFileSync('test/ledger/fixtures/v1.db.gz')));
  const bytes = () => [ledger, old].map((path) => readFileSync(path).toString('base64'));
  const before = bytes();
  expect((await replay('lead', { ledger, agent })).same).toBe(true);
  await expect(replay('other', { ledger, agent })).rejects.toMatchObject({ code: 'not_found' });
  await expect(replay('lead', { ledger: old, agent })).rejects.toMatchObject({ code: 'ledger_too_old' });
  await expect(replay('lead', { ledger: `${ledger}.none`, agent })).rejects.toMatchObject({ code: 'ledger_not_found' });
  expect([bytes().join() === before.join(), existsSync(`${ledger}.none`)]).toEqual([true, false]);
});
