import { join } from 'node:path';
import type { Browser, Page } from 'playwright-core';
import { afterAll, beforeAll, beforeEach, expect, onTestFinished } from 'vitest';
import { startCli } from '../support/cli.js';
import { serve, setUp, start, tempDir } from '../support/harness.js';
import { launch, noBrowser } from './browser.js';
import { supportAgent, supportScript } from './scene.js';

export const newLedger = () => join(tempDir(), 'ledger.db');

/** The real command, in a process of its own. */
export async function startDashboard(ledger, args = [], env = {}) {
  const cli = startCli(['dashboard', '--ledger', ledger, '--port', '0', ...args], { env });
  const [url] = await cli.until(/^http:\S+(?=\n)/m);
  return { cli, url };
}

/** An engine named `lead` in this process, and a dashboard over its ledger in another. */
export async function watched(script, engineOptions = {}, ledger = newLedger()) {
  const world = await setUp(script, engineOptions, { ledger, threads: 0 });
  return { ...world, ...(await startDashboard(ledger)), ledger };
}

/** The agent `support` served in this process, and a dashboard over its ledger in another. */
export async function served(ledger = newLedger()) {
  const server = await serve(supportScript);
  const { runtime } = await start({ ledger, threads: 0, agents: { support: supportAgent(server.model) } });
  return { server, runtime, ...(await startDashboard(ledger)), ledger };
}

const DESKTOP = { width: 1360, height: 800 };

/**
 * Gives a test file one tab, since a new one costs more than most tests. Returns the way to load a page in it afresh.
 * Any error or foreign request there fails the test.
 */
export function useBrowser() {
  let browser: Browser | undefined;
  let page: Page;
  let origin: string;
  const faults = [];
  if (noBrowser) console.warn(`Skipping the dashboard's browser tests. ${noBrowser}.`);
  beforeEach(({ skip }) => skip(Boolean(noBrowser), noBrowser));
  beforeAll(async () => {
    if (noBrowser) return;
    browser = await launch();
    const context = await browser.newContext({ viewport: DESKTOP, permissions: ['clipboard-read', 'clipboard-write'] });
    page = await context.newPage();
    page.on('pageerror', (error) => faults.push(error.message));
    page.on('console', (message) => /Content Security Policy/.test(message.text()) && faults.push(message.text()));
    page.on('request', (request) => request.url().startsWith(origin) || faults.push(request.url()));
  });
  afterAll(() => browser?.close());

  return async (url, { viewport = DESKTOP, colorScheme = 'light' } = {}) => {
    onTestFinished(async () => {
      await page.unrouteAll({ behavior: 'ignoreErrors' });
      await page.goto('about:blank');
      expect(faults.splice(0)).toEqual([]);
    });
    if (page.url() !== 'about:blank') await page.goto('about:blank');
    await Promise.all([page.setViewportSize(viewport), page.emulateMedia({ colorScheme })]);
    origin = new URL(url).origin;
    await page.goto(url);
    return page;
  };
}

/** Waits until the locator finds something that holds the text. */
export function see(locator, hasText) {
  return locator.filter({ hasText }).first().waitFor();
}

/** Another tab of the same browser. */
export async function otherTab(page, url) {
  const tab = await page.context().newPage();
  onTestFinished(() => tab.close());
  await tab.goto(url);
  return tab;
}

/** Waits until the page has had this many more answers to a request, and so has shown all but the last. */
export async function polled(page, name, times = 2) {
  for (let count = 0; count < times; count++) await page.waitForResponse(`**/api/${name}`);
}

/** Presses a button, and gives what it put on the clipboard. */
export async function copied(page, copy) {
  await page.evaluate(() => navigator.clipboard.writeText(''));
  await copy.click();
  const read = () => page.evaluate(() => navigator.clipboard.readText());
  await eventually(read).not.toBe('');
  return read();
}

export const eventually = (read) => expect.poll(read, { timeout: 30_000 });

export const link = (scope, name) => scope.getByRole('link', { name, exact: true });
export const button = (scope, name) => scope.getByRole('button', { name, exact: true });
export const details = (page) => page.getByRole('region', { name: 'Details' });
export const row = (page, name) => page.getByRole('treeitem').filter({ has: page.getByText(name, { exact: true }) });
