import { resolve } from 'node:path';
import { expect, test } from 'vitest';
import { executablePath, noBrowser } from '../dashboard/browser.js';
import { listen } from '../serving/support.js';
import { serve, start, tempDir } from '../support/harness.js';

const SERVER = resolve('test/clients/node_modules/@playwright/mcp/cli.js');

test.skipIf(noBrowser)("a screenshot by Playwright's MCP server reaches the model", async () => {
  const url = await listen((_, response) => response.setHeader('content-type', 'text/html').end('<h1>Rooks</h1>'));
  const model = await serve([
    { toolCalls: [{ name: 'browser_navigate', args: { url } }] },
    { toolCalls: [{ name: 'browser_take_screenshot', args: { type: 'png', scale: 'css' } }] },
    'A heading.',
  ]);
  const { runtime } = await start({ threads: 1 });
  const flags = ['--headless', '--isolated', '--no-sandbox', '--viewport-size=640x480'];
  const tools = await runtime.mcp({
    command: process.execPath,
    args: [SERVER, ...flags, '--executable-path', executablePath],
    cwd: tempDir(),
    needsApproval: false,
  });
  const { toolResults } = await (await runtime.spawn({ model: model.model, tools })).runResponse('What is there?');
  expect(toolResults.map(({ error }) => error)).toEqual([undefined, undefined]);

  const parts = model.requests.at(-1).body.messages.flatMap(({ content }) => content ?? []);
  const [image, ...others] = parts.flatMap((part) => part.image_url?.url ?? []);
  const png = Buffer.from(image.replace('data:image/png;base64,', ''), 'base64');
  expect([png.toString('latin1', 1, 4), png.readUInt32BE(16), png.readUInt32BE(20), others]).toEqual([
    'PNG',
    640,
    480,
    [],
  ]);
});
