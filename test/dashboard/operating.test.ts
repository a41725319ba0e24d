// Conversations, the inbox, timers, accounts and spend, and the accessibility of every screen.
import { readFileSync } from 'node:fs';
import axe from 'axe-core';
import Database from 'better-sqlite3';
import { expect, test } from 'vitest';
import { fill, SYSTEM_PROMPT, talk } from './scene.js';
import { button, details, eventually, link, polled, row, see, served, useBrowser } from './support.js';

const open = useBrowser();

const listed = (page) => eventually(() => page.locator('tbody th a').allTextContents());
const card = (page, id) => page.getByRole('article').filter({ has: link(page, id) });

test('conversations are listed by agent, read across tasks, forked and deleted', async () => {
  const { url, runtime, ledger } = await served();
  const ann = await talk(runtime, 'ann', ['Where is order 17?', 'Thanks, and secret-order-18?']);
  await ann.post('Any news?', { taskId: 'later', at: new Date(Date.now() + 3_600_000) });
  await talk(runtime, 'Борис', ['Remind me']);
  const page = await open(url);
  await link(page, 'Conversations').click();
  await page.getByRole('link', { name: 'support 2' }).click();
  await listed(page).toEqual(['support:Борис', 'support:ann']);
  await see(page.getByRole('row'), /Борис.*Remind me.*sleeping.*in 1d/);
  await page.getByLabel('Search by id or owner').fill('бОР');
  await listed(page).toEqual(['support:Борис']);
  await page.getByLabel('Search by id or owner').fill('');
  await page.getByLabel('Filter by status').selectOption('idle');
  await listed(page).toEqual(['support:ann']);

  await link(page, 'support:ann').click();
  await see(
    details(page),
    /Task m1.*System prompt.*Acme.*order 17.*Monday.*Task m2.*order-18.*Monday.*Post later.*Any news/,
  );
  expect(await page.getByText(SYSTEM_PROMPT).count()).toBe(1);
  await button(page, 'Fork before this').last().click();
  await page.getByLabel('New id').fill('ann');
  await page.keyboard.press('Enter');
  await see(page.getByRole('alert'), 'support:ann exists');
  await page.getByLabel('New id').fill('ann-2');
  await page.keyboard.press('Enter');
  await see(page.getByRole('heading', { level: 1 }), 'support:ann-2');
  expect(await runtime.conversation('support', 'ann-2').messages()).toHaveLength(2);

  await page.goBack();
  await see(details(page), 'Task m2');
  await button(page, 'Delete').click();
  await button(page.getByRole('dialog'), 'Delete').click();
  await listed(page).toEqual(['support:ann-2', 'support:Борис']);
  expect(readFileSync(ledger, 'latin1')).not.toContain('secret-order-18');
  await link(page, 'support:ann-2').click();
  await see(details(page), /System prompt.*Acme.*order 17/);
});

test('one inbox has every wait for a person, where each is edited, denied or answered by keyboard alone', async () => {
  const { url, runtime } = await served();
  const chats = [];
  for (const [id, prompt] of Object.entries({ a: 'Refund', b: 'Refund', c: 'Discount', d: 'Close', e: 'Remind' }))
    chats.push(await talk(runtime, id, [prompt]));
  const page = await open(`${url}#view=inbox`);
  await link(page, 'Inbox 4').waitFor();
  const { keyboard } = page;
  async function tabTo(target) {
    await target.waitFor();
    for (let presses = 0; !(await target.evaluate((element) => element === document.activeElement)); presses++) {
      expect(presses).toBeLessThan(30);
      await keyboard.press('Tab');
    }
    await target.and(page.locator(':not([aria-disabled=true])')).waitFor();
  }
  async function retype(text) {
    await keyboard.press('ControlOrMeta+a');
    await keyboard.insertText(text);
    await keyboard.press('Enter');
  }

  const first = card(page, 'support:a');
  for (const [args, outcome] of [
    ['{"order": 9007199254740993, "usd": 5}', '9007199254740993 is too large'],
    ['{"order": 17, "usd": 900}', /did not count.*usd/],
    ['{"order": 17, "usd": 80}', /Approved with these arguments instead.*80/],
  ]) {
    await tabTo(button(first, 'Edit arguments'));
    await keyboard.press('Enter');
    await first.locator('textarea:focus').waitFor();
    await retype('{');
    await see(first.getByRole('alert'), 'must be a JSON object');
    await retype(args);
    await first.locator('.primary:focus[aria-disabled=false]').waitFor();
    await keyboard.press('Enter');
    await see(first, outcome);
    if (await first.getByRole('alert').count()) await keyboard.press('Shift+Tab');
  }
  await tabTo(card(page, 'support:b').getByLabel('Reason'));
  await retype('Out of warranty');
  await see(card(page, 'support:b'), /Denied Out of warranty/);
  await tabTo(card(page, 'support:c').getByLabel('Answer'));
  await retype('plenty');
  await see(card(page, 'support:c').getByRole('alert'), 'does not fit its schema');
  await retype('15');
  await see(card(page, 'support:c'), /Answered.*15/);
  await tabTo(button(card(page, 'support:d'), 'No'));
  await keyboard.press('Space');
  await see(card(page, 'support:d'), /Answered.*false/);

  const texts = await Promise.all(chats.slice(0, 4).map(async (chat) => (await chat.result()).text));
  expect(texts).toEqual([
    expect.stringContaining('{"refunded":80}'),
    expect.stringContaining('warranty'),
    'Heard 15',
    'Heard false',
  ]);
  await link(page, 'Inbox').waitFor();
  await button(page, 'Ended').click();
  await see(page.locator('main[aria-busy=false]'), /support:d.*support:c.*support:b.*Out of warranty.*support:a.*80/);
});

test('sleeps and schedules show when they are due, and accounts and spend what was spent', async () => {
  const { url, runtime, ledger } = await served();
  await fill(runtime);
  const page = await open(`${url}#view=upcoming`);
  const [sleep] = await runtime.waits({ runId: 'support:cy' });
  const due = (text) => page.getByRole('row').filter({ hasText: text }).locator('time').getAttribute('datetime');
  expect(await due(/support:cy.*Sleeps in later/)).toBe(new Date(sleep.dueAt).toISOString());
  expect(await due(/support:ann.*digest 0 9 1 1 \* Europe\/Paris/)).toMatch(/-01-01T08:00:00/);
  await link(page, 'support:cy').click();
  await see(row(page, 'support:cy'), 'sleeping');
  await see(page.getByRole('region', { name: 'Upcoming' }), /later.*in 1d/);
  expect(await details(page).textContent()).not.toMatch(/interrupted|No process/);

  await runtime.setAccount('tenant:acme', { tokens: 1, per: 'day' });
  const paused = await talk(runtime, 'eve', ['Hello'], { accounts: ['tenant:acme'] });
  await link(page, 'Accounts').click();
  await see(page.getByRole('row'), /tenant:acme.*used up.*of 1 tokens.*today/);
  await see(page.getByRole('row'), /tenant:globex.*no limit/);
  await button(page, 'Budget of tenant:acme').click();
  await page.getByRole('spinbutton', { name: /Tokens/ }).fill('900000');
  await page.keyboard.press('Enter');
  await see(page.getByRole('row'), /tenant:acme.*of 900K tokens.*today/);
  await eventually(async () => (await paused.result()).status).toBe('completed');

  const other = await runtime.spawn({ id: 'audit', adapter: metered, pricingMap: PRICES });
  await other.runTask('Audit');
  const db = new Database(ledger);
  db.exec('UPDATE rookery_steps SET began_at = began_at - 864e6 WHERE label = \'"adapter"\'');
  db.close();
  await link(page, 'Spend').click();
  await see(page.getByRole('row'), /^root\$3\.001M1$/);
  await see(page.getByRole('row'), /^support\$/);
  const tallest = page.getByRole('img').locator('.day:has(.series-0)');
  expect(
    await tallest.evaluate((day) => day.parentElement.children.length - [...day.parentElement.children].indexOf(day)),
  ).toBeGreaterThanOrEqual(11);
  expect(await tallest.locator('i').evaluate((bar) => bar.style.height)).toBe('75%');
  await button(page, 'By model').click();
  await see(page.getByRole('row'), /^adapter\$3\.00/);
  await button(page, '7 days').click();
  await see(page.getByRole('main'), 'last 7 days');
  expect(await page.getByRole('main').textContent()).toMatch(/^(?!.*adapter).*gpt-4o/s);
});

const PRICES = { adapter: { inputPerM: 3, outputPerM: 0 } };
const metered = {
  async *stream() {
    yield { type: 'text', text: 'Fine.' };
    yield { type: 'usage', inputTokens: 1_000_000, outputTokens: 1 };
  },
};

test('what is typed for a wait outlives paging, a poll and a reload', async () => {
  const { url, runtime } = await served();
  await talk(runtime, 'first', ['Discount']);
  await Promise.all(Array.from({ length: 25 }, (_, index) => talk(runtime, `c${index}`, ['Close'])));
  const page = await open(`${url}#view=inbox`);
  const answer = card(page, 'support:first').getByLabel('Answer');
  await answer.fill('12');
  await page.getByRole('link', { name: 'Newer' }).click();
  await eventually(() => page.getByRole('article').count()).toBe(1);
  await page.getByRole('link', { name: 'Older' }).click();
  await answer.waitFor();
  await polled(page, 'inbox', 1);
  expect(await answer.inputValue()).toBe('12');
  await page.reload();
  expect(await answer.inputValue()).toBe('12');

  await runtime.answer((await runtime.waits({ runId: 'support:first' }))[0].id, 5);
  await see(card(page, 'support:first'), /Answered.*5.*You had typed:12/);
});

test('axe finds nothing serious on any screen, light and wide or dark and narrow', { timeout: 180_000 }, async () => {
  const { url, runtime } = await served();
  await fill(runtime);
  await runtime.deny((await (await talk(runtime, 'eve', ['Refund'])).waits())[0].id, 'Too much');
  const page = await open(url);
  await page.evaluate(axe.source);
  const found = [];
  for (const [hash, text, pressed] of [
    ['view=runs', 'crawl'],
    ['view=conversations', 'support:ann'],
    ['view=inbox', 'asks to run', 'Edit arguments'],
    ['view=inbox&status=ended', 'Too much'],
    ['view=upcoming', 'digest'],
    ['view=spend', 'Calls'],
    ['run=support:ann', 'System prompt'],
    ['run=crawl&trouble=failed', 'Show all'],
    ['view=accounts', 'tenant:acme'],
    ['view=accounts', 'tenant:acme', 'Budget of tenant:acme'],
  ]) {
    await page.evaluate((hash) => location.assign(`#${hash}`), hash);
    await see(page.getByRole('main'), text);
    if (pressed) await button(page, pressed).click();
    for (const [colorScheme, width] of [
      ['light', 1360],
      ['dark', 390],
    ]) {
      await Promise.all([page.emulateMedia({ colorScheme }), page.setViewportSize({ width, height: 800 })]);
      const { violations } = await page.evaluate(() => window.axe.run({ resultTypes: ['violations'] }));
      for (const { id, impact, nodes } of violations)
        if (impact === 'serious' || impact === 'critical')
          found.push(`${hash} ${colorScheme} ${id} ${nodes[0].html} ${nodes[0].failureSummary}`);
      expect(await page.evaluate(() => document.documentElement.scrollWidth), hash).toBe(width);
    }
  }
  expect(found).toEqual([]);
});
