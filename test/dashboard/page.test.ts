import { once } from 'node:events';
import { createServer } from 'node:http';
import { tool } from 'rookery';
import { expect, test } from 'vitest';
import { latch } from '../support/harness.js';
import { button, details, row, see, useBrowser, watched } from './support.js';

const open = useBrowser();

const MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script><b id="bold">bold</b>';
const calls = (name, args = {}) => ({ toolCalls: [{ name, args }] });
const deploy = tool({ name: 'deploy', description: 'Deploy', needsApproval: true, execute: () => `${MARKUP}\x1b[31m` });

test('a person watches a live run, approves a call and sees it finish, and markup stays text', async () => {
  const thinking = latch();
  const { url, engine } = await watched(
    ({ round }) =>
      round ? `Shipped ${MARKUP}` : thinking.opened.then(() => calls('deploy', { to: 'prod\u202e', n: 2 })),
    { tools: [deploy] },
  );
  const page = await open(url);
  await see(page.getByRole('row'), /lead.*idle/);
  const result = engine.runTask('Ship it');
  await page.getByRole('link', { name: 'lead' }).click();
  await see(row(page, 'lead'), 'awaits model');

  thinking.open();
  await see(row(page, 'lead'), 'awaits approval');
  const approval = page.getByRole('region', { name: 'Approval' });
  expect(await approval.getByRole('definition').allTextContents()).toEqual(['"prod\\u202e"', '2']);
  await button(approval, 'Approve').click();

  expect((await result).status).toBe('completed');
  await see(row(page, 'lead'), 'completed');
  await see(details(page), `Shipped ${MARKUP}`);
  await see(details(page), `${MARKUP}\\u001b[31m`);
  expect(await page.locator('main img, main script, #bold').count()).toBe(0);
  expect(await approval.count()).toBe(0);
  await expect.poll(() => page.title(), { timeout: 30_000 }).toBe('lead · Rookery');
});

test('a browser without the token gets no page, and a page from another origin can do nothing even with it', async ({
  onTestFinished,
}) => {
  const { url, engine, server } = await watched(['Done.']);
  const { origin, searchParams } = new URL(url);
  const refused = await open(origin);
  await see(refused.locator('body'), 'The token is missing or wrong');

  const elsewhere = createServer((_, response) => response.end('Elsewhere')).listen(0, '127.0.0.1');
  onTestFinished(() => void elsewhere.close().closeAllConnections());
  await once(elsewhere, 'listening');
  const page = await refused.context().browser().newPage();
  await page.goto(`http://127.0.0.1:${elsewhere.address().port}/`);
  const init = {
    method: 'POST',
    headers: { authorization: `Bearer ${searchParams.get('token')}` },
    body: JSON.stringify({ nodeId: 'lead', text: 'Smuggled' }),
  };
  const sending = page.evaluate(([to, init]) => fetch(to, init), [`${origin}/api/send`, init]);
  await expect(sending).rejects.toThrow('Failed to fetch');
  await page.close();
  await engine.runTask('Work');
  expect(JSON.stringify(server.requests[0].messages)).not.toContain('Smuggled');
});

test('a denial and a steering message reach the model, and a double click decides one call only', async () => {
  const toolCalls = ['a', 'b'].map((to) => ({ name: 'deploy', args: { to } }));
  const { url, engine, server, runtime } = await watched([{ toolCalls }, 'Understood.'], {
    tools: [deploy],
    toolExecution: 'parallel',
  });
  const result = engine.runTask('Ship it');
  const page = await open(`${url}#run=lead`);
  const approval = page.getByRole('region', { name: 'Approval' });
  await see(approval, '1 of 2');

  await page.getByLabel('Steering message').fill('Use staging');
  await page.keyboard.press('Enter');
  await see(details(page), /not yet read\s*Use staging/);
  await button(approval, 'Approve').dblclick({ delay: 100 });
  await see(approval, '"b"');
  expect((await runtime.inspect('lead')).pendingApprovals).toBe(1);
  await page.getByLabel('Reason').fill('Not on a Friday');
  await button(approval, 'Deny').click();

  await result;
  const [denied, steered] = server.requests[1].messages.slice(-2);
  expect(denied.content).toContain('Not on a Friday');
  expect(steered.content).toContain('Use staging');
  await see(details(page), /deploy\s*denied/);
});

test('a raised budget lets a paused run go on, and the run can then be cancelled', async () => {
  const { url, engine } = await watched([{ stall: true }], { budget: { usd: 3, tokens: 1 } });
  expect((await engine.runTask('Work')).status).toBe('budget_exceeded');
  const page = await open(`${url}#run=lead`);
  await see(row(page, 'lead'), 'awaits budget');

  await button(page, 'Budget').click();
  await page.getByRole('spinbutton', { name: /Tokens/ }).fill('50000');
  await page.keyboard.press('Enter');
  await see(page.getByRole('definition'), 'of 50K');
  await see(page.getByRole('definition'), 'of $3.00');

  const result = engine.resume();
  await see(row(page, 'lead'), 'awaits model');
  await button(page, 'Cancel run').click();
  await button(page.getByRole('dialog'), 'Cancel run').click();
  expect((await result).status).toBe('cancelled');
  await see(row(page, 'lead'), 'cancelled');
});

test('work that is paused in a live process can be cancelled, and a root with no task stands for its run', async () => {
  const { url, engine } = await watched([], { budget: { tokens: 1 } });
  for (const id of ['src/a.ts', 'src/b.ts']) await (await engine.spawnChild({ id })).runTask('Work');
  const page = await open(`${url}#run=lead`);
  await see(row(page, 'lead'), 'budget exceeded');
  await see(details(page), 'no task of its own');

  await page.getByLabel('Find by name').fill('src/a');
  await row(page, 'src/b.ts').waitFor({ state: 'detached' });
  await page.getByText('src/a.ts', { exact: true }).click();
  await button(page, 'Cancel engine').click();
  await button(page.getByRole('dialog'), 'Cancel engine').click();
  await see(row(page, 'src/a.ts'), 'cancelled');
  await button(page, 'Cancel run').click();
  await button(page.getByRole('dialog'), 'Cancel run').click();
  await see(row(page, 'lead'), 'cancelled');
});

test('the waterfall shows parallel calls and a restart, and the keyboard and links reach every engine', async () => {
  const both = latch();
  let started = 0;
  const execute = async () => {
    // Steps are timed in milliseconds, so these must last some to overlap.
    if (++started === 2) setTimeout(both.open, 20);
    await both.opened;
    return 'looked';
  };
  const { url, engine } = await watched(
    [{ error: { status: 503 } }, { toolCalls: [{ name: 'look' }, { name: 'look' }] }, 'Seen.'],
    { retry: { attempts: 1 }, toolExecution: 'parallel' },
  );
  const child = await engine.spawnChild({
    id: 'a/b & c',
    tools: [tool({ name: 'look', description: 'Look', execute })],
  });
  await child.runTask('Look');
  const page = await open(`${url}#run=lead`);

  const lane = row(page, 'a/b & c');
  const tops = (await lane.locator('.bar.tool').getAttribute('d')).match(/[\d.]+(?=h)/g);
  expect(new Set(tops).size).toBe(2);
  expect(await lane.locator('.restart, .bar.failed').count()).toBe(2);
  await lane.locator('.bar.failed').click({ force: true });
  await see(details(page).locator('[aria-current]'), '503');

  await page.getByRole('tree').press('ArrowLeft');
  await see(details(page).getByRole('heading'), 'lead');
  await page.keyboard.press('ArrowLeft');
  await lane.waitFor({ state: 'detached' });
  await page.keyboard.press('ArrowRight');
  await lane.waitFor();
  await page.keyboard.press('ArrowDown');
  await see(details(page), 'Restarted: attempt 2');
  await page.keyboard.press('+');
  await button(page, 'Fit').click();

  await see(details(await open(page.url())), /a\/b & c.*Seen\./);
});

test('runs are paged and filtered, and items show their steps', async () => {
  const { url, runtime, engine } = await watched([{ text: 'Cut', finishReason: 'length' }]);
  await engine.runTask('Write');
  const work = (name, item) =>
    item.step('shout', () => (name === 'bad' ? Promise.reject(new Error('No voice')) : 'HEY'));
  await runtime.map(['good', 'bad'], work, { runId: 'batch', key: (name) => name });
  await Promise.all(Array.from({ length: 25 }, (_, index) => runtime.map([1], () => 1, { runId: `filler-${index}` })));

  const page = await open(url);
  const listed = () => expect.poll(() => page.locator('tbody th a').allTextContents(), { timeout: 30_000 });
  await listed().toHaveLength(25);
  await page.getByRole('link', { name: 'Older' }).click();
  await listed().toEqual(['batch', 'lead']);
  await page.getByLabel('Filter by outcome').selectOption('degraded');
  await listed().toEqual(['lead']);
  await see(page.getByRole('row'), '1 degraded');
  await page.getByLabel('Filter by outcome').selectOption('');
  await page.getByLabel('Search runs').fill('BATC');
  await listed().toEqual(['batch']);

  await page.getByRole('link', { name: 'batch' }).click();
  await page.getByText('good', { exact: true }).click();
  await see(details(page), /shout.*HEY.*Output/);
  await button(page, 'Trouble').click();
  await row(page, 'good').waitFor({ state: 'detached' });
  await page.getByText('bad', { exact: true }).click();
  await see(details(page), 'No voice');
});

test('the page follows the theme, fits a phone, and says when a run is unknown or its server is gone', async () => {
  const { url, cli } = await watched([]);
  const page = await open(`${url}#run=nobody`, { colorScheme: 'dark', viewport: { width: 360, height: 700 } });
  await see(page.getByRole('alert'), 'nobody');
  const background = () => page.evaluate(() => getComputedStyle(document.documentElement).backgroundColor);
  expect(await background()).toBe('rgb(16, 17, 22)');
  await button(page, 'Switch between light and dark').click();
  await page.goto(`${url}#run=lead`);
  await page.reload();
  await row(page, 'lead').waitFor();
  expect(await background()).toBe('rgb(245, 245, 248)');
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);

  cli.child.kill('SIGTERM');
  await see(page.getByRole('alert'), 'cannot be reached');
  expect(await row(page, 'lead').count()).toBe(1);
});
