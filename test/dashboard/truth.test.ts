// The page says only what is so, leads to the trouble that it reports, and keeps the reader's place and words.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import Database from 'better-sqlite3';
import OpenAI from 'openai';
import { instrument, tool } from 'rookery';
import { expect, onTestFinished, test } from 'vitest';
import { runCli } from '../support/cli.js';
import { latch, nextEvent } from '../support/harness.js';
import { calls, crawl, LONG_REASON, LONG_URL, talk } from './scene.js';
import {
  button,
  copied,
  details,
  eventually,
  link,
  otherTab,
  polled,
  row,
  see,
  served,
  useBrowser,
  watched,
} from './support.js';

const open = useBrowser();

const deploy = tool({ name: 'deploy', description: 'Deploy', needsApproval: true, execute: () => 'deployed' });
const approval = (page) => page.getByRole('region', { name: 'Approval' });
const trouble = (page) => page.getByRole('region', { name: 'Trouble' });
const selected = (page) => details(page).locator('li[aria-current]');
const steering = (page) => page.getByLabel('Steering message');

async function setLimit(page, unit, value) {
  await page.getByRole('spinbutton', { name: unit }).fill(value);
  await page.keyboard.press('Enter');
}

test("of two tabs that decide, the loser's error stays, and the decision can be read afterwards", async () => {
  const { url, engine } = await watched([calls('deploy'), 'Done.'], { tools: [deploy] });
  const result = engine.runTask('Ship it');
  const loser = await open(`${url}#run=lead`);
  await button(loser, 'Deny').waitFor();
  const [held, behind] = [latch(), latch()];
  await loser.route('**/api/run', (route) => behind.opened.then(() => route.continue(), held.open()));
  await held.opened;
  const winner = await otherTab(loser, `${url}#run=lead`);
  await button(winner, 'Approve').click();
  await result;

  await button(loser, 'Deny').click();
  await see(loser.getByRole('alert'), 'Your denial did not count. It has already been approved.');
  behind.open();
  await see(row(loser, 'lead'), 'completed');
  await polled(loser, 'run');
  expect(await approval(loser).textContent()).toMatch(/asked to run deploy.*Approved.*did not count/);
  for (const tab of [loser, winner]) await see(details(tab), /deploy.*Approved.*deployed/);
  await button(loser, 'Dismiss').click();
  await approval(loser).waitFor({ state: 'detached' });
});

test('the page and the command refuse alike a message that would never be read, and one sent twice arrives once', async () => {
  const thinking = latch();
  const { url, engine, runtime, ledger } = await watched(({ messages }) =>
    messages.length > 1 ? 'Heard.' : thinking.opened,
  );
  const child = await engine.spawnChild({ id: 'worker' });
  const result = child.runTask('Work');
  const page = await open(`${url}#run=lead`);
  async function refusedAlike(id, words) {
    const { code, stderr } = await runCli(['send', id, 'Hello', '--ledger', ledger]);
    expect({ code, stderr }).toMatchObject({ code: 1, stderr: expect.stringContaining(words) });
    await see(details(page), words);
  }
  await refusedAlike('lead', 'lead has no task of its own, only children, so it would never see the message.');
  expect(await steering(page).count()).toBe(0);

  await row(page, 'worker').getByText('worker').click();
  await page.route('**/api/send', (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await steering(page).fill('Be brief');
  await page.keyboard.press('Enter');
  await see(page.getByRole('alert'), 'it will arrive only once');
  thinking.open('Done.');
  await see(details(page), 'Heard.');
  await steering(page).press('Enter');
  await eventually(() => steering(page).inputValue()).toBe('');
  expect((await result).messages.filter(({ content }) => content === 'Be brief')).toHaveLength(1);
  await see(details(page), 'It is idle');
  expect((await child.runTask('More')).messages).toHaveLength(2);

  await steering(page).fill('Too late');
  await runtime.close();
  await refusedAlike('lead/worker', 'lead/worker has completed, so it would never see the message.');
  await steering(page).press('Enter');
  await see(page.getByRole('alert'), 'would never see');
  expect(await steering(page).inputValue()).toBe('Too late');
});

test("a child that spent its own budget has ended, and a lead's usage is not its output", async () => {
  const answer = latch();
  const script = ({ round }) => (round ? answer.opened : calls('delegate', { agent: 'thrifty', task: 'Work' }));
  const { url, engine } = await watched(script, {
    subAgents: { thrifty: { description: 'Works', budget: { tokens: 1 } } },
  });
  const result = engine.runTask('Go');
  const page = await open(`${url}#run=lead`);
  await see(page.getByRole('treeitem'), /thrifty.*spent its budget/);
  answer.open('Done.');
  await result;
  await see(row(page, 'lead'), 'completed');
  await see(details(page), 'Done.');
  expect(await details(page).textContent()).not.toMatch(/Output|inputTokens/);
  await page.getByRole('tree').press('End');
  await see(details(page), /spent its budget.*budget of 1 tokens.*reported to its parent/);
});

test('a budget is not set over that of another tab, nor in dollars with no price, and a raise replaces the reason', async () => {
  const adapter = {
    async *stream() {
      yield { type: 'text', text: 'Done.' };
    },
  };
  const { url, engine, runtime } = await watched([], { model: undefined, adapter, budget: { tokens: 1 } });
  await engine.runTask('Work');
  const page = await open(`${url}#run=lead`);
  await see(details(page), /awaits budget.*budget of 1 tokens.*its program calls resume\(\)/);
  await button(page, 'Budget').click();
  await setLimit(page, /Dollars/, '5');
  await see(page.getByRole('alert'), 'The price of adapter is not in the table');

  const other = await otherTab(page, `${url}#run=lead`);
  await button(other, 'Budget').click();
  await setLimit(other, /Tokens/, '500000');
  await see(details(other), /budget raised.*has been raised since.*its program calls resume\(\)/);
  expect(await other.getByRole('main').textContent()).not.toMatch(/budget of 1 tokens|awaits budget|rookery resume/);
  await setLimit(page, /Dollars/, '');
  await see(page.getByRole('alert'), 'meanwhile been set to 500,000 tokens');
  expect(await page.getByRole('spinbutton', { name: /Tokens/ }).inputValue()).toBe('500000');

  expect((await engine.resume()).status).toBe('completed');
  await setLimit(page, /Dollars/, '5');
  await see(page.getByRole('alert'), 'The price of adapter is unknown');
  expect((await runtime.inspect('lead')).budget).toEqual({ tokens: 500_000 });
});

test('a cancel shows as such until its process has taken it', async () => {
  const { url, ledger, server } = await watched(() => new Promise(() => {}));
  const source = `const runtime = await (await import('rookery')).createRuntime(${JSON.stringify({ ledger, threads: 0, leaseMs: 600_000 })});
    await (await runtime.spawn(${JSON.stringify({ id: 'frozen', model: server.model })})).runTask('Work');
    await runtime.close();`;
  const owner = spawn(process.execPath, ['--input-type=module', '-e', source], { stdio: 'inherit' });
  onTestFinished(() => void owner.kill('SIGKILL'));
  const page = await open(`${url}#run=frozen`);
  await eventually(() => server.requests.length).toBe(1);
  await see(row(page, 'frozen'), 'awaits model');
  // With the lock held here, so that the owner is not frozen with it.
  const db = new Database(ledger, { timeout: 30_000 }).exec('BEGIN IMMEDIATE');
  owner.kill('SIGSTOP');
  await button(page, 'Cancel run').click();
  db.close();
  await button(page.getByRole('dialog'), 'Cancel run').click();
  await see(row(page, 'frozen'), 'cancelling');
  await see(details(page), 'its process has not yet heard');

  owner.kill('SIGCONT');
  await Promise.all([once(owner, 'exit'), see(row(page, 'frozen'), 'cancelled')]);
});

test('a child in restart backoff says so, with its count', async () => {
  const supervision = { backoffMs: 30_000 };
  const { url, engine } = await watched([{ error: { status: 503 } }], { retry: { attempts: 1 }, supervision });
  const child = await engine.spawnChild({ id: 'flaky' });
  const page = await open(`${url}#run=lead&node=lead/flaky`);
  await see(row(page, 'flaky'), 'idle');
  const result = child.runTask('Work');
  await see(row(page, 'flaky'), /1 restart.*awaits restart/);
  await see(details(page), 'its supervisor will restart it');
  await engine.cancel();
  await result;
  await see(row(page, 'flaky'), 'cancelled');
});

test('integers over 2^53 are shown as they were written, and right-to-left text moves no label', async () => {
  const toolCalls = [
    { name: 'look', args: '{"id": 9007199254740993, "all": [12345678901234567890123, "9007199254740995"]}' },
    { name: 'look', args: {} },
  ];
  const look = tool({ name: 'look', description: 'Look', execute: () => 'looked' });
  const { url, engine, ledger } = await watched([{ toolCalls }, calls('deploy', { to: { מפתח: 'ערך' } })], {
    tools: [look, deploy],
  });
  const child = await (await engine.spawnChild({ id: 'אב', inheritTools: true })).spawnChild({
    id: 'בן',
    inheritTools: true,
  });
  const asked = nextEvent(engine, 'approval_requested');
  void child.runTask('Look');
  await asked;
  // As an MCP server would have written it, since no value in this process can hold the number.
  const db = new Database(ledger);
  db.exec(`UPDATE rookery_steps SET message = replace(message, 'looked', '{\\"row\\":18446744073709551615}'),
    data = json_set(data, '$.json', json('true')) WHERE message LIKE '%looked%'`);
  db.close();
  const page = await open(`${url}#run=lead&node=${child.id}`);
  await see(
    details(page),
    /id9007199254740993all\[\s+12345678901234567890123,\s+"9007199254740995".*"row": 18446744073709551615/s,
  );

  const lefts = (locator) => locator.evaluateAll((all) => all.map((each) => each.getBoundingClientRect().left));
  for (const parts of [approval(page).locator('h2 bdi'), approval(page).locator('dd bdi')]) {
    const found = await lefts(parts);
    expect(found.length).toBeGreaterThan(1);
    expect(found).toEqual(found.toSorted((a, b) => a - b));
  }
});

test('one click on "failed" or "degraded" reaches the step and its whole reason, in a batch or an earlier task', async () => {
  const { url, runtime } = await served();
  await crawl(runtime);
  await talk(runtime, 'ann', ['Break it', 'Cut it', ...Array.from({ length: 31 }, () => 'Hello')]);
  const page = await open(`${url}#outcome=degraded`);
  const inRow = (id, name) => link(page.getByRole('row').filter({ hasText: id }), name);
  await inRow('crawl', 'failed').click();
  await see(selected(page), /^read.*could not be read/);
  expect(await trouble(page).textContent()).toContain(LONG_REASON);
  expect(await copied(page, button(trouble(page), 'Copy reason'))).toBe(LONG_REASON);
  expect(await details(page).getByRole('heading').textContent()).toBe(LONG_URL);
  expect(await copied(page, button(page, 'Copy name'))).toBe(LONG_URL);
  await link(page, '1 degraded').click();
  await see(trouble(page), /crawl\/blank.*empty/);
  await see(selected(page), /^read.*empty/);

  await link(page, 'Runs').click();
  await inRow('support:ann', 'failed').click();
  await see(trouble(page), /task m1: failed.*refused by the gateway/);
  await see(selected(page), 'refused by the gateway');
  await link(page, '1 degraded').click();
  await see(selected(page), /length.*It was the best of/);
});

test("an item's model calls read as a conversation, whole or streamed", async () => {
  const { url, runtime, server } = await watched([
    calls('lookup', { order: 17 }, 'Let me look.'),
    { text: ['It has ', 'shipped.'] },
  ]);
  const apiKey = 'sk-a-key-that-must-stay-hidden';
  const { completions } = instrument(new OpenAI({ baseURL: server.model.baseURL, apiKey })).chat;
  async function answer() {
    const messages = [
      { role: 'system', content: `Be brief. ${apiKey}` },
      { role: 'user', content: 'Where is order 17?' },
    ];
    const [{ message }] = (await completions.create({ model: 'gpt-4o', messages })).choices;
    messages.push(message, { role: 'tool', tool_call_id: message.tool_calls[0].id, content: 'On a van' });
    for await (const _ of await completions.create({ model: 'gpt-4o', messages, stream: true }));
    return 'answered';
  }
  await runtime.map(['t'], answer, { runId: 'tickets', key: (key) => key });
  const page = await open(`${url}#run=tickets&node=tickets/t`);
  await see(
    details(page),
    /System promptCopyBe brief\. \[redacted\].*PromptWhere is order 17\?ReplyLet me look\.Calls lookuporder17.*Tool resultOn a vanReplyIt has shipped\.Output/,
  );
  expect(await details(page).textContent()).not.toMatch(/content-type|choices|data:|order 17.*order 17/);
});

test('a copied link opens with its step in view, in a narrow window on a live run, and the step stays there', async () => {
  const [pause, more] = [latch(), latch()];
  const echo = tool({ name: 'echo', description: 'Echo', execute: () => 'A line\n'.repeat(6) });
  async function script({ round }) {
    if (round === 10) await more.opened.finally(pause.open());
    return round < 45 ? calls('echo', { round }) : calls('deploy');
  }
  const { url, engine } = await watched(script, { tools: [echo, deploy], maxRounds: 0 });
  void engine.runTask('Work');
  await pause.opened;
  let page = await open(`${url}#run=lead`);
  await link(details(page), 'echo').nth(4).click();
  await see(selected(page), 'round4');
  const address = await copied(page, button(page, 'Copy link'));

  page = await open(address, { viewport: { width: 800, height: 600 } });
  const inView = () =>
    selected(page).evaluate((step) => {
      const { left, top } = step.getBoundingClientRect();
      return step.contains(document.elementFromPoint(left + 60, top + 30)) && step.textContent;
    });
  await eventually(inView).toContain('round4');
  more.open();
  await approval(page).waitFor();
  await see(details(page), /\d+ later/);
  await polled(page, 'run');
  expect(await inView()).toContain('round4');
});

test('a message and a reason outlive choosing another engine, turning to another wait and a poll', async () => {
  const { url, engine } = await watched(() => calls('deploy'), { tools: [deploy] });
  for (const id of ['a', 'b']) void (await engine.spawnChild({ id, inheritTools: true })).runTask('Work');
  const page = await open(`${url}#run=lead&node=lead/a`);
  await see(approval(page), 'of 2');
  await steering(page).fill('Half a thought');
  await page.getByLabel('Reason').fill('Half a reason');
  const asker = await approval(page).getByRole('link').textContent();
  await button(page, 'Next wait').click();
  await page.getByRole('tree').press('ArrowDown');
  await see(details(page).getByRole('heading'), /^b$/);
  expect(await steering(page).inputValue()).toBe('');
  await page.keyboard.press('ArrowUp');
  await see(approval(page), 'lead/a');
  if (asker !== 'lead/a') await button(page, 'Next wait').click();
  await polled(page, 'run');
  expect([await steering(page).inputValue(), await page.getByLabel('Reason').inputValue()]).toEqual([
    'Half a thought',
    'Half a reason',
  ]);
});
