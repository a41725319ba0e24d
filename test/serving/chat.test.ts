import { readFileSync } from 'node:fs';
import {
  lastAssistantMessageIsCompleteWithApprovalResponses,
  lastAssistantMessageIsCompleteWithToolCalls,
  validateUIMessages,
} from 'ai';
import { waitFor } from 'rookery';
import { expect, test } from 'vitest';
import { atRest, eventually, obedient, onBothStores, say, travelTo } from '../agents/support.js';
import { latch } from '../support/harness.js';
import { calls, heldTool, quickTool } from '../support/scripts.js';
import { delegating, lineOf, message, mount, PIXEL, plain, site, slowModel, WITH_CLERK } from './support.js';

const sendAutomaticallyWhen = (chat) =>
  lastAssistantMessageIsCompleteWithApprovalResponses(chat) || lastAssistantMessageIsCompleteWithToolCalls(chat);

const settled = (ui, status = 'completed') =>
  eventually(() => [ui.status, ui.lastMessage.metadata?.status]).toEqual(['ready', status]);

/** A reload gives what the stream gave, and the client's own validation takes it. */
async function expectSameAfterReload(ui, history) {
  const messages = await history(ui.id);
  expect(messages).toEqual(plain(ui.messages));
  await validateUIMessages({ messages });
}

test('text, reasoning and tools arrive as their parts, and a tool that the server ran is not sent back', async () => {
  const script = (request) =>
    request.round === 0 ? { reasoning: 'Hm, yes.', text: 'Noting.', ...obedient(request) } : 'Done.';
  const { open, history, server, ran } = await site({ script });
  const seen = [];
  const ui = open({ sendAutomaticallyWhen, onToolCall: (call) => void seen.push(call) });
  await ui.sendMessage({ text: 'note this' });
  expect(ui.lines).toEqual(['note this', '[reasoning done] Noting. [tool-note output-available] Done.']);
  expect(ui.part('tool-note')).toMatchObject({ input: { text: 'note this' }, output: 'noted' });
  expect([seen, server.requests.length, ran[0].context]).toEqual([[], 2, { user: 'ann' }]);
  await expectSameAfterReload(ui, history);
});

onBothStores((newLedger) => {
  test('approvals are asked and answered, on whichever process the request reaches', async () => {
    const { open, client, history, ran } = await site({ ledger: await newLedger() });
    const first = open();
    await first.sendMessage({ text: 'pay+pay now' });
    expect(first.lines[1]).toBe('[tool-pay approval-requested] [tool-pay approval-requested]');
    await expectSameAfterReload(first, history);

    const elsewhere = await mount(await client(), { agents: ['support'] });
    const ui = elsewhere.open({ messages: await elsewhere.history(), sendAutomaticallyWhen });
    const [yes, no] = ui.lastMessage.parts.filter(({ approval }) => approval);
    await ui.addToolApprovalResponse({ id: yes.approval.id, approved: true });
    await ui.addToolApprovalResponse({ id: no.approval.id, approved: false, reason: 'Once is enough' });
    await settled(ui);
    expect(ui.lines[1]).toMatch(
      /^\[tool-pay output-available] \[tool-pay output-denied] got paid and .*Once is enough/,
    );
    expect(ran).toHaveLength(1);
    await expectSameAfterReload(ui, history);
  });

  test('one process streams the reply that another runs, and a reconnect gets it from its start', async () => {
    const { script, release } = slowModel();
    const { open, client } = await site({ ledger: await newLedger(), script });
    const dropped = open();
    const sending = dropped.sendMessage({ text: 'slow' });
    await eventually(() => dropped.lines[1]).toBe('One ');
    await dropped.stop();
    await sending;

    const elsewhere = await mount(await client(), { agents: ['support'] });
    const ui = elsewhere.open({ messages: await elsewhere.history() });
    const resuming = ui.resumeStream();
    await eventually(() => [ui.status, ui.lines[1]]).toEqual(['streaming', 'One ']);
    release();
    await resuming;
    expect(ui.lines).toEqual(['slow', 'One two.']);
    expect((await elsewhere.call('GET', '/agents/support/chat/c1/stream')).status).toBe(204);
    const listed = await (await elsewhere.call('GET', '/agents/support/chat')).json();
    expect(listed).toMatchObject([{ id: 'c1', title: 'slow' }]);
  });
});

test('a chat that has never been posted to resumes with nothing, and has no history', async () => {
  const { open, history, runtime } = await site();
  const ui = open();
  await ui.resumeStream();
  expect([ui.status, await history(), await runtime.conversations()]).toEqual(['ready', [], []]);
});

test('a waitFor is a tool call that the client answers, once', async () => {
  const { open, history } = await site();
  const asked = [];
  const ui = open({
    sendAutomaticallyWhen,
    onToolCall({ toolCall: { toolCallId, toolName, toolMetadata } }) {
      asked.push(toolMetadata.data);
      void ui.addToolOutput({ tool: toolName, toolCallId, output: 'blue' });
    },
  });
  await ui.sendMessage({ text: 'ask+note colour' });
  await settled(ui);
  expect(ui.lines[1]).toBe('[tool-ask output-available] [tool-note output-available] got blue and noted');
  expect(asked).toEqual([{ question: 'ask+note colour' }]);
  expect((await history()).map(lineOf)).toEqual(ui.lines);
});

test("an answer that does not fit is refused and may be given again, and a client's error is passed to the model", async () => {
  const pick = quickTool('pick', () => waitFor({ schema: { type: 'number' } }));
  const { open } = await site({
    agent: { tools: [pick] },
    script: (request) => (request.round === 0 ? calls('pick') : request.last.content),
  });
  const ui = open({ sendAutomaticallyWhen });
  const answer = (fields) => ui.addToolOutput({ tool: 'pick', toolCallId: ui.part('tool-pick').toolCallId, ...fields });
  await ui.sendMessage({ text: 'go' });
  await answer({ output: 'seven' });
  await eventually(() => ui.error?.message).toMatch(/does not fit its schema/);
  await answer({ output: 7 });
  await settled(ui);
  expect(ui.lines[1]).toBe('[tool-pick output-available] 7');

  await ui.sendMessage({ text: 'again' });
  await answer({ state: 'output-error', errorText: 'The camera is off' });
  await settled(ui);
  expect(ui.lines[3]).toMatch(/^\[tool-pick output-error] .*No answer came: The camera is off/);
});

test('an approval is asked while a slow call beside it goes on', async () => {
  const slow = heldTool('slow');
  const pay = quickTool('pay', () => 'paid', { needsApproval: true });
  const script = ({ round }) => (round === 0 ? { text: 'Both.', ...calls('slow', 'pay') } : 'Done.');
  const { open, history } = await site({ script, agent: { tools: [slow.tool, pay] } });
  const ui = open();
  await ui.sendMessage({ text: 'go' });
  await ui.addToolApprovalResponse({ id: ui.part('tool-pay').approval.id, approved: true });
  const sending = ui.sendMessage();
  await eventually(() => ui.part('tool-pay')?.state).toBe('output-available');
  slow.release('late');
  await sending;
  expect(ui.lastMessage.parts.flatMap(({ text, output }) => text ?? output ?? []).sort()).toEqual([
    'Both.',
    'Done.',
    'late',
    'paid',
  ]);
  await expectSameAfterReload(ui, history);
});

test("a sub-agent's progress is a data part, and its approval is the owner's to give", async () => {
  const { open, history, ran } = await site({ script: delegating, agent: WITH_CLERK });
  const progress = [];
  const ui = open({ sendAutomaticallyWhen, onData: ({ data }) => progress.push(data.status) });
  await ui.sendMessage({ text: 'delegate note+pay now' });
  expect(ui.lines[1]).toBe('[tool-delegate input-available] [data-agent running] [tool-pay approval-requested]');
  await expectSameAfterReload(ui, history);
  await ui.addToolApprovalResponse({ id: ui.part('tool-pay').approval.id, approved: true });
  await ui.sendMessage();
  expect(ui.lines[1]).toBe(
    '[tool-delegate output-available] [data-agent completed] [tool-pay output-available] Delegated.',
  );
  expect(ui.part('data-agent').data).toMatchObject({ name: 'clerk', toolCalls: 2, text: 'got noted and paid' });
  expect([progress[0], progress.at(-1), ran.length]).toEqual(['running', 'completed', 2]);
  await expectSameAfterReload(ui, history);
});

test('a reply that is retried in mid-stream is shown once', async () => {
  const cut = latch();
  const script = [
    { text: ['Wrong ', 'start'], cut: true, beforePiece: (index) => index === 1 && cut.opened },
    'Right.',
  ];
  const { open, history } = await site({ script });
  const ui = open();
  const sending = ui.sendMessage({ text: 'go' });
  await eventually(() => ui.lines[1]).toBe('Wrong ');
  cut.open();
  await sending;
  expect(ui.lines).toEqual(['go', 'Right.']);
  await expectSameAfterReload(ui, history);
});

test('regenerating and editing rewind the history, and keep the spend', async () => {
  let count = 0;
  const { open, history, chat, server } = await site({
    script: ({ prompt }) => ({ text: `${prompt} ${++count}`, usage: { inputTokens: 1, outputTokens: 100 } }),
  });
  const ui = open();
  await ui.sendMessage({ text: 'a' });
  await ui.sendMessage({ text: 'b' });
  await ui.regenerate();
  expect(ui.lines).toEqual(['a', 'a 1', 'b', 'b 3']);
  await expectSameAfterReload(ui, history);
  await ui.sendMessage({ text: 'c', messageId: ui.messages[0].id });
  expect(ui.lines).toEqual(['c', 'c 4']);
  expect(server.requests.at(-1).messages).toEqual([{ role: 'user', content: 'c' }]);
  await expectSameAfterReload(ui, history);
  expect((await chat.usage()).outputTokens).toBe(400);
});

test('regenerating a reply that is still being written ends it first', async () => {
  const stalled = { text: ['Stuck '], stall: true };
  const { open, history } = await site({ script: [stalled, 'Fresh.'] });
  const ui = open();
  const sending = ui.sendMessage({ text: 'go' });
  await eventually(() => ui.lines[1]).toBe('Stuck ');
  await ui.stop();
  await sending;
  await ui.regenerate();
  expect(ui.lines).toEqual(['go', 'Fresh.']);
  await expectSameAfterReload(ui, history);
});

test('cancel stops the reply and its tool, and the next message is answered', async () => {
  const slow = heldTool('slow');
  const script = ({ prompt }) => (prompt === 'go' ? calls('slow') : 'Next.');
  const { open, call, history } = await site({ script, agent: { tools: [slow.tool] } });
  const ui = open({ sendAutomaticallyWhen });
  const sending = ui.sendMessage({ text: 'go' });
  await eventually(() => ui.lines[1]).toBe('[tool-slow input-available]');
  expect((await call('POST', '/agents/support/chat/c1/cancel')).status).toBe(204);
  await sending;
  await settled(ui, 'cancelled');
  await ui.sendMessage({ text: 'next' });
  expect(ui.lines).toEqual(['go', '[tool-slow output-error]', 'next', 'Next.']);
  await expectSameAfterReload(ui, history);
});

test('a message sent in place of an answer withdraws the approval', async () => {
  const { open, history, ran, chat } = await site();
  const ui = open();
  await ui.sendMessage({ text: 'pay now' });
  await ui.sendMessage({ text: 'never mind' });
  expect((await history()).map(lineOf)).toEqual([
    'pay now',
    '[tool-pay output-error]',
    'never mind',
    'echo never mind',
  ]);
  expect([ran, await chat.waits()]).toEqual([[], []]);
});

test("a sleep, and an approval that is not the owner's, keep the stream open", async () => {
  const { open, chat, runtime, call } = await site({ handler: { ownerAnswers: ({ name }) => name !== 'pay' } });
  const ui = open();
  await ui.sendMessage({ text: 'nap 50' });
  expect(ui.lines[1]).toMatch(/^\[tool-nap output-available] got Slept/);

  const sending = ui.sendMessage({ text: 'pay now' });
  await eventually(() => chat.waits()).toHaveLength(1);
  const [{ id }] = await chat.waits();
  expect((await call('POST', `/waits/${id}`, { approved: true })).status).toBe(404);
  await runtime.approve(id);
  await sending;
  expect(ui.lines[3]).toBe('[tool-pay output-available] got paid');
  expect(JSON.stringify(ui.messages)).not.toContain(id);
});

test('a pause is an error that says why, and the reply goes on once the account is raised', async () => {
  const identify = () => ({ owner: 'ann', accounts: ['ann'] });
  const { open, history, runtime, chat } = await site({ handler: { identify } });
  await runtime.setAccount('ann', { tokens: 1 });
  const ui = open();
  await ui.sendMessage({ text: 'hello' });
  expect(ui.error.message).toMatch(/spending limit/);
  expect((await history())[1].metadata).toMatchObject({ status: 'failed', error: { code: 'budget_exceeded' } });
  await runtime.setAccount('ann', { tokens: 1_000_000 });
  await eventually(async () => (await chat.result()).status).toBe('completed');
  expect((await history()).map(lineOf)).toEqual(['hello', 'echo hello']);
});

test('an image reaches the model and comes back in the history', async () => {
  const { open, history, server } = await site({ script: ['A pixel.'] });
  const ui = open();
  await ui.sendMessage({ text: 'What is this?', files: [{ type: 'file', mediaType: 'image/png', url: PIXEL }] });
  expect(JSON.stringify(server.requests[0].last)).toContain(PIXEL);
  await expectSameAfterReload(ui, history);
});

test("the program's own posts and forks are in their owner's history, which is read in pages", async () => {
  const { runtime, history, call } = await site();
  const own = runtime.conversation('support', 'c1', { owner: 'ann' });
  await say(own, 'note one', { taskId: 'one' });
  await say(own, 'two', { taskId: 'two' });
  await own.post('later', { at: new Date(Date.now() + 86_400_000) });
  await own.fork('c2', { before: 'two' });
  const first = ['note one', '[tool-note output-available] got noted'];
  expect((await history()).map(lineOf)).toEqual([...first, 'two', 'echo two']);
  expect((await history('c2')).map(lineOf)).toEqual(first);
  expect((await (await call('GET', '/agents/support/chat/c1/messages?before=two')).json()).map(lineOf)).toEqual(first);
});

test('deleting a conversation ends its stream and erases it', async () => {
  const { open, call, history, runtime } = await site({ script: slowModel().script });
  const ui = open();
  const sending = ui.sendMessage({ text: 'slow' });
  await eventually(() => ui.lines[1]).toBe('One ');
  expect((await call('DELETE', '/agents/support/chat/c1')).status).toBe(204);
  await sending;
  expect([await history(), await runtime.runs()]).toEqual([[], []]);
});

test('an answer to a reply that another tab has regenerated is an error, and is not sent again', async () => {
  const { open, history, ran } = await site({
    script: [calls(['note', { text: 'a' }]), calls(['pay', { text: 'b' }]), 'Short.'],
  });
  const ui = open({ sendAutomaticallyWhen });
  await ui.sendMessage({ text: 'go' });
  await open({ messages: await history() }).regenerate();
  await ui.addToolApprovalResponse({ id: ui.part('tool-pay').approval.id, approved: true });
  await eventually(() => ui.error?.message).toMatch(/has been replaced/);
  expect(ran.map(({ name }) => name)).toEqual(['note']);
});

test('an edit that is too long is refused, and the history stays', async () => {
  const { open, history } = await site({ handler: { limits: { bodyBytes: 20_000_000 } } });
  const ui = open();
  await ui.sendMessage({ text: 'a' });
  await ui.sendMessage({ text: 'x'.repeat(17_000_000), messageId: ui.messages[0].id });
  expect(ui.error.message).toMatch(/characters long/);
  expect((await history()).map(lineOf)).toEqual(['a', 'echo a']);
});

test('regenerating a finished reply keeps a post that is set for later', async () => {
  const { open, chat } = await site();
  const ui = open();
  await ui.sendMessage({ text: 'a' });
  const later = { taskId: 'reminder', at: new Date(Date.now() + 86_400_000) };
  await chat.post('remind', later);
  await ui.regenerate();
  await expect(chat.post('another', later)).rejects.toMatchObject({ code: 'task_changed' });
});

/** A reply that sleeps after its first words, and a client that reads it from another process. */
async function readFromElsewhere() {
  const world = await site({ script: [{ text: 'Old.', ...calls(['nap', { text: 'nap 86400000' }]) }, 'Fresh.'] });
  await world.runtime.conversation('support', 'c1', { owner: 'ann' }).post('go', { taskId: 'm1' });
  await atRest(world.runtime, world.chat);
  const ui = (await mount(await world.client(), { agents: ['support'] })).open({ messages: await world.history() });
  const reading = ui.resumeStream();
  await eventually(() => [ui.status, ui.lines[1]]).toEqual(['streaming', 'Old. [tool-nap input-available]']);
  return { ...world, ui, reading };
}

test('a reply that is regenerated under a reader is not joined to the new one', async () => {
  const { open, ui, reading } = await readFromElsewhere();
  await open({ messages: ui.messages }).regenerate();
  await reading;
  expect(ui.lines[1]).not.toContain('Fresh.');
});

test('a stream ends when its task is rewound and nothing follows', async () => {
  const { chat, ui, reading } = await readFromElsewhere();
  await chat.cancel();
  await chat.rewind({ before: 'm1' });
  await reading;
  expect(ui.status).not.toBe('streaming');
});

test.each([
  [{ output: { type: 'object' } }, '{"a":1}'],
  [{ completionPhrases: ['DONE'] }, 'DONE'],
])("the instructions that %j adds are not in the user's message or the title", async (agent, reply) => {
  const { open, history, call } = await site({ agent, script: [reply] });
  const ui = open();
  await ui.sendMessage({ text: 'go' });
  await expectSameAfterReload(ui, history);
  expect(await (await call('GET', '/agents/support/chat')).json()).toMatchObject([{ title: 'go' }]);
});

test('the history is valid while an approved call asks a question', async () => {
  const both = quickTool('both', () => waitFor(), { needsApproval: true });
  const { open, history } = await site({ agent: { tools: [both] } });
  const first = open();
  await first.sendMessage({ text: 'both now' });
  await first.addToolApprovalResponse({ id: first.part('tool-both').approval.id, approved: true });
  await first.sendMessage();
  const ui = open({ messages: await validateUIMessages({ messages: await history() }), sendAutomaticallyWhen });
  await ui.addToolOutput({ tool: 'both', toolCallId: ui.part('tool-both').toolCallId, output: 'blue' });
  await settled(ui);
  await expectSameAfterReload(ui, history);
});

test.each(['pay+ask now', 'delegate pay+ask now'])(
  "the manual's sendAutomaticallyWhen sends the answers to `%s`",
  async (text) => {
    const [, source] = /sendAutomaticallyWhen: (.*?),\n}\);/s.exec(readFileSync('docs/serving.md', 'utf8'));
    const { open } = await site({ script: delegating, agent: WITH_CLERK });
    const ui = open({ sendAutomaticallyWhen: new Function(`return ${source}`)() });
    await ui.sendMessage({ text });
    await ui.addToolOutput({ tool: 'ask', toolCallId: ui.part('tool-ask').toolCallId, output: 'blue' });
    await ui.addToolApprovalResponse({ id: ui.part('tool-pay').approval.id, approved: true });
    await settled(ui);
  },
);

test("cancel leaves the program's posts for later, and a refused regeneration leaves its approval", async () => {
  const { open, call, runtime, chat } = await site({
    script: slowModel().script,
    threads: 0,
    handler: { limits: { posts: 1 } },
  });
  const ui = open();
  await ui.sendMessage({ text: 'pay now' });
  await atRest(runtime, chat);
  await chat.post('remind', { taskId: 'later', at: new Date(Date.now() + 86_400_000) });
  await call('POST', '/agents/support/chat', { id: 'c2', messages: [message('slow')] });
  await ui.regenerate();
  expect([ui.error.message, (await chat.waits()).length]).toEqual([expect.stringContaining('limit of 1'), 1]);

  await call('POST', '/agents/support/chat/c1/cancel');
  expect(await chat.waits()).toEqual([]);
  expect(await call('GET', '/agents/support/chat/c1/stream')).toMatchObject({ status: 204 });
  await call('POST', '/agents/support/chat/c2/cancel');
  travelTo(Date.now() + 86_400_001);
  expect((await chat.result('later')).text).toBe('echo remind');
});
