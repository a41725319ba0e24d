import { fileURLToPath } from 'node:url';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { describe, expect, onTestFinished, test } from 'vitest';
import { eventually, obedient } from '../agents/support.js';
import { CLI } from '../support/cli.js';
import { serve, start } from '../support/harness.js';
import { down } from '../support/scripts.js';
import { delegating, newLedger, site, slowModel, WITH_CLERK } from './support.js';

const CONFIG = fileURLToPath(new URL('fixtures/agents.js', import.meta.url));
const MODERN = { versionNegotiation: { mode: { pin: '2026-07-28' } } };

async function connect(transport, { elicit, ...options } = {}) {
  const client = new Client(
    { name: 'test', version: '1' },
    { ...options, capabilities: elicit ? { elicitation: {} } : {} },
  );
  if (elicit) client.setRequestHandler('elicitation/create', ({ params }) => elicit(params));
  await client.connect(transport);
  onTestFinished(() => client.close());
  return { client, ask: (args, settings?) => client.callTool({ name: 'support', arguments: args }, settings) };
}

const overHttp = (url, options?, user = 'ann') =>
  connect(
    new StreamableHTTPClientTransport(new URL(`${url}/mcp`), { requestInit: { headers: { 'x-user': user } } }),
    options,
  );

async function overStdio(script, options?) {
  const [ledger, server] = [newLedger(), await serve(script)];
  const args = [CLI, 'serve', '--stdio', '--config', CONFIG, '--ledger', ledger];
  const env = { MODEL: JSON.stringify(server.model) };
  const transport = new StdioClientTransport({ command: process.execPath, args, env, stderr: 'ignore' });
  return { ledger, server, ...(await connect(transport, options)) };
}

const agreeing = ({ message }) => ({
  action: 'accept',
  content: { answer: message.startsWith('Allow pay') || 'blue' },
});

describe.each([
  ['2025', {}],
  ['2026', MODERN],
])('the %s protocol over HTTP', (_, era) => {
  test('each agent is a tool, whose conversation goes on by its id and tells its progress', async () => {
    const { url, server } = await site({
      script: delegating,
      agent: { ...WITH_CLERK, description: 'Helps with orders' },
    });
    const { client, ask } = await overHttp(url, era);
    expect((await client.listTools()).tools).toMatchObject([
      { name: 'support', description: 'Helps with orders', inputSchema: { required: ['prompt'] } },
    ]);
    const { structuredContent: first, content } = await ask({ prompt: 'hello' });
    expect([first.status, content[0].text]).toEqual(['completed', 'echo hello']);

    const progress = [];
    const onprogress = ({ message }) => progress.push(message);
    await ask({ prompt: 'delegate note it', conversationId: first.conversationId }, { onprogress });
    expect(progress.slice(0, 4)).toEqual(['Thinking', 'Calling delegate', 'clerk: running', 'Calling note']);
    expect(server.requests.at(-1).messages[0].content).toBe('hello');

    const stranger = await overHttp(url, era, 'bob');
    const refused = await stranger.ask({ prompt: 'mine', conversationId: first.conversationId });
    expect(refused).toMatchObject({
      isError: true,
      content: [{ text: 'There is no such agent, conversation or wait.' }],
    });
  });

  test('a client that cannot ask its user is told of the wait, which its model cannot answer', async () => {
    const { url, ran, call } = await site();
    const { structuredContent: result } = await (await overHttp(url, era)).ask({ prompt: 'pay now' });
    expect([result.status, result.text, ran]).toEqual([
      'waiting',
      expect.stringContaining('Allow pay to run with'),
      [],
    ]);
    expect((await call('POST', `/waits/${result.waits[0].id}`, { approved: true })).status).toBe(204);
    await eventually(() => ran).toHaveLength(1);
  });

  test('a failure is an error result', async () => {
    const { url } = await site({ script: [down], agent: { retry: { attempts: 1 } } });
    const result = await (await overHttp(url, era)).ask({ prompt: 'hello' });
    expect(result).toMatchObject({
      isError: true,
      content: [{ text: expect.stringMatching(/^The model had an error/) }],
    });
  });
});

test("over HTTP, approvals and questions are put to the client's user, who may decline", async () => {
  const { url, ran } = await site();
  const yes = await overHttp(url, { ...MODERN, elicit: agreeing });
  expect((await yes.ask({ prompt: 'pay+ask now' })).content[0].text).toBe('got paid and blue');
  const no = await overHttp(url, { ...MODERN, elicit: () => ({ action: 'decline' }) });
  expect((await no.ask({ prompt: 'pay+ask now' })).content[0].text).toMatch(/denied.*declined/is);
  expect(ran.filter(({ name }) => name === 'pay')).toHaveLength(1);
});

test.each([
  ['2025', {}],
  ['2026', MODERN],
])('`serve --stdio` speaks the %s protocol, though its tools log', async (_, era) => {
  const { client, ask } = await overStdio(obedient, { ...era, elicit: agreeing });
  const errors = [];
  client.onerror = (error) => errors.push(error);
  expect((await ask({ prompt: 'pay+ask now' })).content[0].text).toBe('got paid and blue');
  expect(errors).toEqual([]);
});

test('over stdio, a cancelled call cancels its task', async () => {
  const { ask, server, ledger } = await overStdio(slowModel().script);
  const stop = new AbortController();
  const asking = ask({ prompt: 'slow', conversationId: 'c1' }, { signal: stop.signal }).catch(() => {});
  await eventually(() => server.requests).toHaveLength(1);
  stop.abort();
  await asking;
  const { runtime } = await start({ ledger, threads: 0 });
  expect((await runtime.conversation('support', 'c1').result()).status).toBe('cancelled');
});
