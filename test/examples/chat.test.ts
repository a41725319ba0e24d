import { request } from 'node:http';
import { fileURLToPath } from 'node:url';
import type { Browser } from 'playwright-core';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { eventually } from '../agents/support.js';
import { launch, noBrowser } from '../dashboard/browser.js';
import { listen, newLedger } from '../serving/support.js';
import { envFor, startProcess } from '../support/cli.js';
import { latch, serve } from '../support/harness.js';
import { calls } from '../support/scripts.js';

const SERVER = fileURLToPath(new URL('../../examples/chat/server.js', import.meta.url));

async function startChat(env = {}) {
  const server = startProcess([process.execPath, SERVER], { env: { PORT: '0', ...env } });
  const [url] = await server.until(/http:\S+(?=\n)/);
  return { ...server, url, lookups: () => server.output.stdout.split('Looked up').length - 1 };
}

/** Sends each request to the next server, and fails it if that is dead. */
function roundRobin(servers) {
  let turn = 0;
  return listen((incoming, outgoing) => {
    const { url, child } = servers[turn++ % servers.length];
    // Its port may be some other test's by now.
    if (child.killed) return outgoing.writeHead(502).end();
    const { method, headers } = incoming;
    const onward = request(url + incoming.url, { method, headers, agent: false }, (answer) => {
      answer.on('error', () => outgoing.destroy()).pipe(outgoing.writeHead(answer.statusCode, answer.headers));
    });
    onward.on('error', () => (outgoing.headersSent ? outgoing.destroy() : outgoing.writeHead(502).end()));
    outgoing.on('close', () => onward.destroy());
    incoming.pipe(onward);
  });
}

/** A model that looks up the order, and then holds its reply after the first piece. */
async function heldModel(pieces = ['The first half, ', 'and the second.']) {
  const released = latch();
  const reply = { text: pieces, beforePiece: (index) => index === 1 && released.opened };
  const model = await serve(({ round }) => (round === 0 ? calls('find_order') : reply));
  return { env: { ...envFor(model), ROOKERY_LEDGER: newLedger() }, release: released.open };
}

describe.skipIf(noBrowser)('the chat example, in Chromium', { timeout: 120_000 }, () => {
  let browser: Browser;
  beforeAll(async () => {
    browser = await launch();
  });
  afterAll(() => browser?.close());

  async function visit(url, viewport = { width: 1100, height: 700 }) {
    const page = await browser.newPage({ viewport });
    const errors = [];
    page.on('pageerror', (error) => errors.push(error.message));
    onTestFinished(async () => {
      await page.close();
      expect(errors).toEqual([]);
    });
    await page.goto(url);
    const button = (name) => page.getByRole('button', { name, exact: true });
    const log = page.getByRole('log');
    async function say(text) {
      await page.getByLabel('Message').fill(text);
      await button('Send').click();
    }
    const shows = (text) => eventually(() => log.innerText()).toContain(text);
    return { page, button, log, say, shows };
  }

  test('with no key it shows Markdown, tools, cards, a sub-agent and a failure, and keeps them over a reload', async () => {
    const server = await startChat();
    const { page, button, log, say, shows } = await visit(server.url);
    await button('Where is my order?').click();
    await log.getByRole('cell', { name: 'Walnut desk lamp' }).waitFor();
    await say('Refund it');
    await button('Approve').waitFor();
    await page.reload();
    await button('Approve').click();
    await shows('I have refunded $89.');
    await say('Change the day');
    await page.getByLabel('Your answer').fill('<img src=x onerror=alert(1)> ![](https://other.example/a.png) Monday');
    await button('Answer').click();
    await shows('Monday');
    await say('Trace it');
    await shows('It is at the depot in Leeds.');
    await say('Now fail');
    await button('Try again').waitFor();
    const steps = ['find_order done', 'refund done', 'ask_customer done', 'delegate done', 'Sub-agent courier done'];
    expect(await log.locator('summary').allInnerTexts()).toEqual(steps);
    expect(await log.locator('img').count()).toBe(0);
    const before = await log.innerText();
    expect(before).toContain('The model refused the request.');

    await button('New chat').click();
    await shows('How can we help?');
    await page.getByRole('link', { name: 'Where is my order?' }).click();
    await eventually(() => log.innerText()).toBe(before);
    page.on('dialog', (dialog) => dialog.accept());
    await button('Delete Where is my order?').click();
    await page.getByText('No conversations yet.').waitFor();

    server.child.kill('SIGINT');
    expect((await server.exited).code).toBe(0);
  });

  test('behind a round-robin proxy, with the server that runs the reply killed, the reply is whole and its tool ran once', async () => {
    const { env, release } = await heldModel();
    const servers = [await startChat(env), await startChat(env)];
    const { button, log, say, shows } = await visit(await roundRobin(servers));
    await say('Where is it?');
    await shows('The first half,');
    const running = servers.find(({ lookups }) => lookups() === 1);
    running.child.kill('SIGKILL');
    await running.exited;
    release();
    await button('Regenerate').waitFor();
    expect(await log.locator('p').allInnerTexts()).toEqual(['Where is it?', 'The first half, and the second.']);
    expect(await log.locator('summary').allInnerTexts()).toEqual(['find_order done']);
    expect(servers[0].lookups() + servers[1].lookups()).toBe(1);
  });

  test('a reload in mid-reply, and a message sent while the server is down, lose nothing', async () => {
    const { env, release } = await heldModel();
    const servers = [await startChat(env)];
    const { page, button, log, say, shows } = await visit(await roundRobin(servers));
    await say('One');
    await shows('The first half,');
    await page.reload();
    await shows('The first half,');
    release();
    await button('Regenerate').waitFor();

    servers[0].child.kill('SIGKILL');
    await servers[0].exited;
    await say('Two');
    await page.getByText('Reconnecting').waitFor();
    servers[0] = await startChat(env);
    const whole = 'The first half, and the second.';
    await eventually(() => log.locator('p').allInnerTexts()).toEqual(['One', whole, 'Two', whole]);
    expect(await page.getByRole('alert').count()).toBe(0);
  });

  test('on a phone it fits, leaves a reader who has scrolled up alone, and can be stopped', async () => {
    const lines = (word) => `${word}\n\n`.repeat(60);
    const more = latch();
    const text = [lines('early'), lines('late')];
    const model = await serve([{ text, stall: true, beforePiece: (index) => index === 1 && more.opened }]);
    const { page, button, say, shows } = await visit((await startChat(envFor(model))).url, { width: 360, height: 640 });
    const scroller = page.locator('.scroller');
    const toEnd = () =>
      scroller.evaluate(({ scrollHeight, scrollTop, clientHeight }) => scrollHeight - scrollTop - clientHeight);
    await say('x'.repeat(200));
    await shows('early');
    await eventually(toEnd).toBeLessThan(2);
    await page.evaluate(() => new Promise(requestAnimationFrame));
    await scroller.evaluate((element) => element.scrollTo(0, 100));
    await button('Jump to latest').waitFor();
    more.open();
    await shows('late');
    expect(
      await scroller.evaluate(({ scrollTop, scrollWidth }) => [scrollTop, scrollWidth, document.body.scrollWidth]),
    ).toEqual([100, 360, 360]);
    await button('Jump to latest').click();
    await eventually(toEnd).toBeLessThan(2);
    await button('Stop').click();
    await shows('Stopped.');
    await button('Chats').click();
    await page.getByRole('link', { name: /^x/ }).waitFor();
  });
});
