// The clients that ask for a newer Node than the server does.
import { resolve } from 'node:path';
import { getRequestListener } from '@hono/node-server';
import { createHandler } from 'rookery/server';
import { expect, test } from 'vitest';
import { listen, site } from '../serving/support.js';
import { startProcess } from '../support/cli.js';
import { serve, start } from '../support/harness.js';
import { calls, down, quickTool } from '../support/scripts.js';

const NODE = resolve(process.env.ROOKERY_SERVERS ?? '.servers', 'node/bin/node');
const CONFORMANCE = resolve('test/clients/node_modules/@modelcontextprotocol/conformance/dist/index.js');

/** The others are for resources, prompts, logging, sampling, sessions, or tools with other schemas and content. */
const SCENARIOS = [
  'server-initialize',
  'ping',
  'tools-list',
  'tools-call-simple-text',
  'tools-call-error',
  'tools-call-with-progress',
  'dns-rebinding-protection',
];

/** The suite calls tools by fixed names and with no arguments, so each call is given a prompt on its way in. */
async function withPrompt(request) {
  const body = request.method === 'POST' ? await request.json() : undefined;
  if (body?.method === 'tools/call') body.params.arguments = { prompt: body.params.name };
  const headers = [...request.headers].filter(([name]) => name !== 'content-length');
  return new Request(request.url, { method: request.method, headers, body: body && JSON.stringify(body) });
}

test.each(SCENARIOS)('the MCP conformance scenario %s passes', async (scenario) => {
  const model = await serve(({ prompt, round }) =>
    prompt === 'test_error_handling' ? down : round === 0 ? calls('work') : 'Done.',
  );
  const agent = { model: model.model, tools: [quickTool('work', () => 'worked')], retry: { attempts: 1 } };
  const agents = { test_simple_text: agent, test_error_handling: agent, test_tool_with_progress: agent };
  const { runtime } = await start({ threads: 0, agents });
  // As `rookery serve` has it, only a loopback name is answered.
  const identify = ({ url }) => (new URL(url).hostname === '127.0.0.1' ? { owner: 'suite' } : undefined);
  const handler = createHandler(runtime, { identify });
  const url = await listen(
    getRequestListener(async (request) => handler(await withPrompt(request)), { overrideGlobalObjects: false }),
  );
  const { code, stdout } = await startProcess([
    NODE,
    CONFORMANCE,
    'server',
    '--url',
    `${url}/mcp`,
    '--scenario',
    scenario,
  ]).exited;
  expect([code, stdout]).toEqual([0, expect.stringMatching(/Passed: ([1-9])\/\1, 0 failed/)]);
  expect(model.requests.length > 0).toBe(scenario.startsWith('tools-call'));
});

test("the AI SDK's chat class sends, approves and resumes on Node 24", async () => {
  const { url } = await site();
  const { stdout, stderr } = await startProcess([NODE, resolve('test/clients/fixtures/chat.js'), url]).exited;
  expect([stdout, stderr]).toEqual(['v24 approval-requested output-available got paid\n', '']);
});
