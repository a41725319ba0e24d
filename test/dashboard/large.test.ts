import { expect, test } from 'vitest';
import { openLedger } from '../../src/ledger/open.js';
import { button, details, newLedger, row, see, startDashboard, useBrowser } from './support.js';

const open = useBrowser();

/** Written straight to the ledger, since to run 50,000 steps would take most of the suite's time. */
async function record(ledger, nodeId, first, last) {
  const task = { nodeId, taskId: 'work' };
  const writes = [
    ledger.call('attach', { id: nodeId, kind: 'engine', purpose: 'worker' }),
    ledger.call('openTask', { ...task, fingerprint: '' }),
  ];
  for (let n = first; n <= last; n++) {
    const times = { beganAt: Date.now() + n * 10, endedAt: Date.now() + n * 10 + 9 };
    const message = { role: 'assistant', content: `Reply ${n} of ${nodeId}.` };
    const step = { n, kind: 'model', label: 'gpt-4o', status: 'done', attempt: 1, message, ...times };
    writes.push(ledger.call('finish', { ...task, step }));
  }
  await Promise.all([...writes, ledger.call('updateTask', { ...task, status: 'completed' })]);
}

test('of 1,000 engines and 50,000 steps, only what is in view is drawn, and only what is new is fetched', async ({
  onTestFinished,
}) => {
  const path = newLedger();
  const ledger = await openLedger(path, { thread: false });
  onTestFinished(() => ledger.close());
  await record(ledger, 'big', 1, 1049);
  await Promise.all(Array.from({ length: 999 }, (_, index) => record(ledger, `big/w${index}`, 1, 49)));
  const page = await open(`${(await startDashboard(path)).url}#run=big`);
  await see(page.locator('[aria-busy=false]'), '1,000 engines · 50,000 steps');
  await see(details(page), 'Reply 1049 of big.');
  expect(await page.locator('*').count()).toBeLessThan(1500);

  const fetched = [];
  page.on('response', (response) => fetched.push(response.text().catch(() => '')));
  await record(ledger, 'big', 1050, 1050);
  await see(details(page), 'Reply 1050 of big.');
  expect((await Promise.all(fetched)).join('').length).toBeLessThan(5000);

  await button(page, 'First').click();
  await see(details(page), 'Reply 1 of big.');
  await page.goto(`${page.url()}&node=big&step=500`);
  await see(details(page).locator('[aria-current]'), 'Reply 500 of big.');

  await page.getByRole('tree').press('End');
  await row(page, 'w998').waitFor();
  await see(details(page), 'Reply 49 of big/w998.');
  await page.getByLabel('Find by name').fill('w500');
  await row(page, 'w500').waitFor();
  expect(await page.getByRole('treeitem').count()).toBe(2);
});
