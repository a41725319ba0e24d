import { spawn } from 'node:child_process';
import { on, once } from 'node:events';
import { createInterface } from 'node:readline';
import { describe, expect, onTestFinished, test } from 'vitest';
import { WebSocket } from 'ws';
import { launch, noBrowser } from '../dashboard/browser.js';
import { ofType, serve } from '../support/harness.js';
import { blocksOf, textOf } from './support.js';

async function startChat(env = {}) {
  const child = spawn(process.execPath, ['examples/chat/server.js'], {
    env: { ...process.env, PORT: '0', ROOKERY_MODEL: '', ...env },
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  for await (const line of createInterface(child.stdout)) return { child, url: line.match(/http:\S+/)[0] };
  throw new Error('The example ended before it printed its address.');
}

async function ask(url, prompt) {
  const socket = new WebSocket(url);
  const messages = on(socket, 'message', { close: ['close'] });
  await once(socket, 'open');
  socket.send(prompt);
  const events = [];
  for await (const [data] of messages) {
    events.push(JSON.parse(data));
    if (events.at(-1).type === 'turn_complete') break;
  }
  return events;
}

describe('the chat example', () => {
  test('sends text, blocks and the timeline over its WebSocket, and exits by itself on Ctrl-C', async () => {
    const { child, url } = await startChat();
    const events = await ask(url, 'Will it rain?');

    const { result } = events.at(-1);
    expect(result.status).toBe('completed');
    expect(textOf(events)).toBe(`Let me look.${result.text}`);
    expect(
      blocksOf(events)
        .map((block) => block.kind)
        .join(' '),
    ).toBe('paragraph h2 quote table list_item list_item rule code');
    expect(ofType(events, 'thinking_done')).toMatchObject([{ ok: true }, { ok: false, reason: 'timeout' }]);

    child.kill('SIGINT');
    expect(await once(child, 'exit')).toEqual([0, null]);
  });

  test("uses the model that the environment names, and refuses another site's page", async () => {
    const server = await serve(['Hello.']);
    const { url } = await startChat({ ROOKERY_MODEL: 'mine', OPENAI_BASE_URL: server.url, OPENAI_API_KEY: 'key' });
    expect(textOf(await ask(url, 'Hi'))).toBe('Hello.');
    expect(server.requests[0].body.model).toBe('mine');

    const [error] = await once(new WebSocket(url, { origin: 'https://example.com' }), 'error');
    expect(error.message).toContain('401');
  });

  test.skipIf(noBrowser)('draws a reply in a browser, where markup stays text', async () => {
    const { url } = await startChat();
    const browser = await launch();
    onTestFinished(() => browser.close());
    const page = await browser.newPage();
    await page.goto(url);
    await page.getByLabel('Message').fill('<b>Rain</b>?');
    await page.getByRole('button').click();
    await page.locator('article > div > pre', { hasText: "'Lisbon' });" }).waitFor();

    const texts = (selector) => page.locator(selector).allTextContents();
    expect(await texts('h2, blockquote, td')).toEqual(['Tomorrow', '<b>Rain</b>?', 'Lisbon', '21', '12']);
    expect(await texts('b')).toEqual([]);
    expect((await texts('.step')).join('\n')).toMatch(/^forecast … ✓ \d+ ms\nforecast … ✗ timeout \d+ ms$/);
    expect((await texts('details pre')).at(-1)).toContain('## Tomorrow');
  });
});
