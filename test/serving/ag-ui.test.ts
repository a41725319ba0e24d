import { buildResumeArray, HttpAgent } from '@ag-ui/client';
import { waitFor } from 'rookery';
import { expect, test } from 'vitest';
import { eventually, obedient } from '../agents/support.js';
import { latch } from '../support/harness.js';
import { calls, down, quickTool } from '../support/scripts.js';
import { delegating, PIXEL, site, slowModel, WITH_CLERK } from './support.js';

/** The real client, which also checks the order and the shape of each event. */
function connect(url) {
  const agent = new HttpAgent({ url: `${url}/agents/support/ag-ui`, threadId: 'c1', headers: { 'x-user': 'ann' } });
  const events = [];
  const run = (parameters = {}) => agent.runAgent(parameters, { onEvent: ({ event }) => void events.push(event) });
  return {
    agent,
    events,
    run,
    say(content) {
      agent.addMessage({ id: `m${agent.messages.length}`, role: 'user', content });
      return run();
    },
    resume(...responses) {
      const interrupts = agent.pendingInterrupts;
      return run({
        resume: buildResumeArray(interrupts, Object.fromEntries(interrupts.map(({ id }, n) => [id, responses[n]]))),
      });
    },
    lines: () =>
      agent.messages.map(({ role, content, toolCalls = [], subagentRunId }) =>
        [`${subagentRunId ? 'sub-' : ''}${role}:`, content, ...toolCalls.map((call) => `${call.function.name}()`)]
          .filter(Boolean)
          .join(' '),
      ),
  };
}

const resolved = (payload) => ({ status: 'resolved', payload });

test('a run has its reasoning, text and tool calls, and the next goes on with the history', async () => {
  const script = (request) =>
    request.prompt === 'note it' && request.round === 0
      ? { reasoning: 'Hm.', text: 'Noting.', ...obedient(request) }
      : obedient(request);
  const { url, server } = await site({ script });
  const { say, lines, events } = connect(url);
  await say('note it');
  await say('hello');
  expect(lines()).toEqual([
    'user: note it',
    'reasoning: Hm.',
    'assistant: Noting. note()',
    'tool: noted',
    'assistant: got noted',
    'user: hello',
    'assistant: echo hello',
  ]);
  expect(events.at(-1)).toMatchObject({ type: 'RUN_FINISHED', threadId: 'c1', outcome: { type: 'success' } });
  expect(server.requests.at(-1).messages).toHaveLength(5);
});

test('waits are interrupts, which a later run answers or cancels', async () => {
  const { url, ran } = await site();
  const { agent, say, resume, lines, events } = connect(url);
  await say('pay+ask now');
  const interrupts = agent.pendingInterrupts.toSorted((a, b) => b.reason.localeCompare(a.reason));
  expect(interrupts).toMatchObject([{ reason: 'tool_call' }, { reason: 'input_required', message: 'pay+ask now' }]);
  await resume(
    ...agent.pendingInterrupts.map(({ reason }) => resolved(reason === 'tool_call' ? { approved: true } : 'blue')),
  );
  expect(lines().at(-1)).toBe('assistant: got paid and blue');
  expect(lines()).toHaveLength(5);
  expect(events.filter(({ type }) => type === 'TOOL_CALL_START')).toHaveLength(2);

  await say('pay+ask again');
  await resume({ status: 'cancelled' }, { status: 'cancelled' });
  expect(lines().at(-1)).toMatch(/denied.* and .*the user declined/i);
  expect(ran.filter(({ name }) => name === 'pay')).toHaveLength(1);
});

test("an interrupt carries its answer's schema and time, and an approval takes no other arguments", async () => {
  const pick = quickTool('pick', () => waitFor({ schema: { type: 'number' }, timeoutMs: 86_400_000 }));
  const pay = quickTool('pay', () => 'paid', { needsApproval: true });
  const { url, chat } = await site({ agent: { tools: [pick, pay] }, script: [calls('pick'), calls('pay')] });
  const { agent, say, resume } = connect(url);
  await say('go');
  expect(agent.pendingInterrupts).toMatchObject([
    { responseSchema: { type: 'number' }, expiresAt: expect.stringMatching(/Z$/) },
  ]);
  await resume(resolved(7));
  await expect(resume(resolved({ approved: true, editedArgs: {} }))).rejects.toThrow(/editedArgs/);
  expect(await chat.waits()).toHaveLength(1);
});

test('a sub-agent has its own events, and is suspended over its interrupt', async () => {
  const { url } = await site({ script: delegating, agent: WITH_CLERK });
  const { agent, say, resume, lines, events } = connect(url);
  await say('delegate pay now');
  const { subagentRunId, name } = events.find(({ type }) => type === 'SUBAGENT_STARTED');
  expect([name, agent.pendingInterrupts[0].subagentRunId]).toEqual(['clerk', subagentRunId]);
  await resume(resolved({ approved: true }));
  expect(
    events.filter(({ type }) => type.startsWith('SUBAGENT')).map(({ type, outcome }) => outcome?.type ?? type),
  ).toEqual(['SUBAGENT_STARTED', 'suspended', 'SUBAGENT_STARTED', 'SUBAGENT_FINISHED']);
  expect(lines().filter((line) => line.startsWith('sub-'))).toEqual([
    'sub-assistant: pay()',
    'sub-tool: paid',
    'sub-assistant: got paid',
  ]);
  expect(lines().at(-1)).toBe('assistant: Delegated.');
});

test('a reply that is retried in mid-stream is shown once', async () => {
  const cut = latch();
  const script = [
    { reasoning: 'Hm.', text: ['Wrong ', 'start'], cut: true, beforePiece: (index) => index === 1 && cut.opened },
    'Right.',
  ];
  const { say, lines } = connect((await site({ script })).url);
  const running = say('go');
  await eventually(() => lines().at(-1)).toMatch(/Wrong/);
  cut.open();
  await running;
  expect(lines()).toEqual(['user: go', 'reasoning:', 'assistant: Right.']);
});

test('running again after a dropped connection gives the whole reply once', async () => {
  const { script, release } = slowModel();
  const { url, server } = await site({ script });
  const { agent, say, run, lines } = connect(url);
  const running = say('slow').catch(() => {});
  await eventually(() => lines().at(-1)).toBe('assistant: One ');
  agent.abortRun();
  await running;
  release();
  await run();
  expect([lines(), server.requests.length]).toEqual([['user: slow', 'assistant: One two.'], 1]);
});

test('an edited message replaces the old one, and an image reaches the model', async () => {
  const { url, server } = await site({ script: ['First.', 'Second.'] });
  const { agent, say, run, lines } = connect(url);
  await say('one');
  const image = { type: 'image', source: { type: 'data', mimeType: 'image/png', value: PIXEL.split(',')[1] } };
  agent.setMessages([{ id: 'm0', role: 'user', content: [{ type: 'text', text: 'two' }, image] }]);
  await run();
  expect(lines().at(-1)).toBe('assistant: Second.');
  expect(server.requests[1].messages).toHaveLength(1);
  expect(JSON.stringify(server.requests[1].last)).toContain(PIXEL);
});

test('a failure is a run error, and a cancel is an outcome', async () => {
  const { url, chat } = await site({
    script: [down, { text: ['Stuck '], stall: true }],
    agent: { retry: { attempts: 1 } },
  });
  const { say, events, lines } = connect(url);
  await say('one');
  expect(events.at(-1)).toMatchObject({ type: 'RUN_ERROR', code: 'server_error' });
  const running = say('two');
  await eventually(() => lines().at(-1)).toBe('assistant: Stuck ');
  await chat.cancel();
  await running;
  expect(events.at(-1)).toMatchObject({ type: 'RUN_FINISHED', outcome: { type: 'cancelled' } });
});
