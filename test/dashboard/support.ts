import { join } from 'node:path';
import { afterAll, beforeEach, expect, onTestFinished } from 'vitest';
import { startCli } from '../support/cli.js';
import { setUp, tempDir } from '../support/harness.js';
import { launch, noBrowser } from './browser.js';

export const newLedger = () => join(tempDir(), 'ledger.db');

/** The real command, in a process of its own. */
export async function startDashboard(ledger, args = [], env = {}) {
  const cli = startCli(['dashboard', '--ledger', ledger, '--port', '0', ...args], { env });
  const [url] = await cli.until(/^http:\S+(?=\n)/m);
  return { cli, url };
}

/** An engine named `lead` in this process, and a dashboard over its ledger in another. */
export async function watched(script, engineOptions = {}, ledger = newLedger()) {
  const world = await setUp(script, engineOptions, { ledger, threads: 1 });
  return { ...world, ...(await startDashboard(ledger)), ledger };
}

/** Gives a test file one browser. Returns the way to open a page, on which any error or foreign request fails the test. */
export function useBrowser() {
  let launching: ReturnType<typeof launch> | undefined;
  if (noBrowser) console.warn(`Skipping the dashboard's browser tests. ${noBrowser}.`);
  beforeEach(({ skip }) => skip(Boolean(noBrowser), noBrowser));
  afterAll(async () => (await launching)?.close());

  return async (url, options = {}) => {
    launching ??= launch();
    const page = await (await launching).newPage({ viewport: { width: 1360, height: 800 }, ...options });
    const faults = [];
    page.on('pageerror', (error) => faults.push(error.message));
    page.on('console', (message) => /Content Security Policy/.test(message.text()) && faults.push(message.text()));
    page.on('request', (request) => request.url().startsWith(new URL(url).origin) || faults.push(request.url()));
    onTestFinished(async () => {
      await page.close();
      expect(faults).toEqual([]);
    });
    await page.goto(url);
    return page;
  };
}

/** Waits until the locator finds something that holds the text. */
export function see(locator, hasText) {
  return locator.filter({ hasText }).first().waitFor();
}

export const button = (scope, name) => scope.getByRole('button', { name, exact: true });
export const details = (page) => page.getByRole('region', { name: 'Details' });
export const row = (page, name) => page.getByRole('treeitem').filter({ has: page.getByText(name, { exact: true }) });
