import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { describe, expect, onTestFinished, test } from 'vitest';
import { tempDir } from '../support/harness.js';
import { announced, caller, isRunning, until } from '../tools/support.js';
import { awkward, command, connect, freePort, reference, startEverything } from './support.js';

describe('over stdio', () => {
  test('the filesystem server reads a file, and its refusals are tool errors', async () => {
    const dir = tempDir();
    writeFileSync(join(dir, 'a.txt'), 'héllo');
    const { call, tools } = await connect({ name: 'fs', command, args: [reference('filesystem'), dir] });
    expect((await call('fs_read_text_file', { path: join(dir, 'a.txt') })).text).toBe('héllo');
    expect((await call('fs_read_text_file', { path: join(dir, 'b.txt') })).error.code).toBe('mcp_tool_error');
    expect((await call('fs_read_text_file', { path: 1 })).text).toContain('are invalid: path: ');
    const replayOf = (name) => tools.find((each) => each.name === name).replay;
    expect([replayOf('fs_read_text_file'), replayOf('fs_write_file')]).toEqual(['safe', 'unsafe']);
  });

  test('the everything server gets only the variables it is given, and its links are named', async () => {
    const { call } = await connect({ command, args: [reference('everything')], env: { GIVEN: 'yes' } });
    const env = JSON.parse((await call('get-env')).text);
    expect([env.GIVEN, env.VITEST, process.env.VITEST]).toEqual(['yes', undefined, 'true']);
    expect((await call('get-resource-links', { count: 1 })).text).toMatch(/\[resource: .+ at .+\]/);
  });

  test('every page of tools is listed, under names that are legal and distinct', async () => {
    const { call, tools } = await connect(awkward);
    const names = tools.map(({ name }) => name);
    expect(new Set(names).size).toBe(10);
    expect(names.filter((name) => !/^[\w-]{1,64}$/.test(name))).toEqual([]);
    expect(names.slice(7, 9)).toEqual(['a_b', 'issues_list']);
    const answers = await Promise.all(names.slice(4).map((name) => call(name, { id: 'x' })));
    expect(answers.map(({ text }) => text)).toEqual(['odd', 'a.b', 'a/b', 'a_b', 'issues.list', 'x'.repeat(70)]);
  });

  test('a cancellation and a timeout both reach the server', async () => {
    const { call, tools } = await connect(awkward);
    const state = async () => (await call('state')).result;
    const stop = new AbortController();
    const answer = call('hang', {}, { signal: stop.signal });
    await until(async () => (await state()).hanging === 1);
    stop.abort();
    expect((await answer).status).toBe('cancelled');
    tools[1] = { ...tools[1], timeoutMs: 50 };
    expect((await call('hang')).text).toContain('timed out after 50 ms');
    await until(async () => (await state()).cancelled.length === 2);
  });

  test('a server that dies is a tool error, and the next calls share one new server', async () => {
    const { call } = await connect(awkward);
    const before = (await call('state')).result.pid;
    expect(await call('die')).toMatchObject({
      status: 'completed',
      error: { code: 'mcp_disconnected', message: expect.stringMatching(/unknown.*exit code 7.*out of luck/) },
    });
    const after = await Promise.all([1, 2, 3].map(async () => (await call('state')).result.pid));
    expect(after).toEqual(Array(3).fill(after[0]));
    expect(after[0]).not.toBe(before);
  });

  test('close leaves no process, even a stubborn one behind a shell', async () => {
    const { call, runtime } = await connect({
      command: 'sh',
      args: ['-c', 'STUBBORN=1 "$0" "$1"; :', command, ...awkward.args],
    });
    const { pid } = (await call('state')).result;
    await runtime.close();
    await until(() => !isRunning(pid));
  });

  test('close does not wait for a server that never answers', async () => {
    const { runtime } = await caller();
    const file = join(tempDir(), 'pid');
    const script = 'echo $$ > "$0.part"; mv "$0.part" "$0"; exec sleep 600';
    const connecting = runtime.mcp({ command: 'sh', args: ['-c', script, file] }).catch((error) => error.code);
    const pid = await announced(file);
    await runtime.close();
    expect([await connecting, isRunning(pid)]).toEqual(['closed', false]);
  });

  test('a secret that a server repeats in an error is hidden', async () => {
    const { call } = await connect({ ...awkward, env: { TOKEN: 'token-1234567890' } });
    expect((await call('fail')).text).toContain('bad token [redacted]');
  });

  test("a secret is hidden even where the server's last words are cut", async () => {
    const args = ['-c', 'printf "%s%990s" "$TOKEN" end >&2; exit 1'];
    const error = await connect({ command: 'sh', args, env: { TOKEN: 'token-1234567890' } }).catch((thrown) => thrown);
    expect(error.message).toMatch(/It last wrote: \[redacted\] +end$/);
  });

  test("a character that is split between chunks of a server's last words stays whole", async () => {
    const script = "printf 'caf\\303' >&2; sleep 0.2; printf '\\251' >&2; exit 1";
    await expect(connect({ command: 'sh', args: ['-c', script] })).rejects.toThrow(/It last wrote: café$/);
  });

  test.each([
    [{ command: 'no-such-mcp-server' }, 'Is no-such-mcp-server on the PATH?'],
    [{ command: 'no-such-mcp-server --flag' }, 'Put arguments in args'],
    [{ command, cwd: '/no/such/folder' }, 'its folder /no/such/folder does not exist'],
    [{ command, args: ['-e', 'console.error("no key"); process.exit(1)'] }, 'exit code 1. It last wrote: no key'],
    [{ comand: 'x' }, 'Did you mean command?'],
    [{ command, url: 'http://localhost' }, 'either a command or a url'],
    [{ command, headers: {} }, 'server.headers is not an option of a server with a command'],
  ])('a server that cannot start is refused with the cause (%#)', async (server, message) => {
    await expect(connect(server)).rejects.toThrow(message);
  });
});

describe('over HTTP', () => {
  async function listen(handler) {
    const server = createServer(handler).listen(0, '127.0.0.1');
    await once(server, 'listening');
    onTestFinished(() => void server.close());
    const { port } = server.address();
    return { url: `http://127.0.0.1:${port}/mcp` };
  }

  test('a server that dies in a call is a tool error, and works again once it is back', async () => {
    const port = await freePort();
    const url = `http://127.0.0.1:${port}/mcp`;
    const { child, posts } = await startEverything(port);
    const { call } = await connect({ url });
    expect((await call('echo', { message: 'one' })).text).toBe('Echo: one');

    const before = posts();
    const interrupted = call('trigger-long-running-operation', { duration: 600, steps: 1 });
    await until(() => posts() > before);
    await call('echo', { message: 'so that the first call has its stream' });
    child.kill('SIGKILL');
    expect((await interrupted).error.code).toBe('mcp_disconnected');

    await startEverything(port);
    const answers = await Promise.all(['a', 'b', 'c'].map((message) => call('echo', { message })));
    expect(answers.map(({ text }) => text)).toEqual(['Echo: a', 'Echo: b', 'Echo: c']);
  });

  test.each([{ transport: 'sse' }, {}])('an SSE server is used, and again after it died (%o)', async (options) => {
    const port = await freePort();
    const { child } = await startEverything(port, 'sse');
    const { call, logs } = await connect({ url: `http://127.0.0.1:${port}/sse`, ...options });
    expect((await call('echo', { message: 'one' })).text).toBe('Echo: one');
    child.kill('SIGKILL');
    await until(() => logs.some(({ message }) => message.includes('the connection was lost')));
    await startEverything(port, 'sse');
    expect((await call('echo', { message: 'two' })).text).toBe('Echo: two');
  });

  test('a server that is not there is named as such', async () => {
    const url = `http://127.0.0.1:${await freePort()}/mcp`;
    for (const transport of ['http', 'sse']) {
      await expect(connect({ url, transport })).rejects.toThrow(/Could not connect.*ECONNREFUSED/);
    }
  });

  /** A server with one tool, `work`, whose calls go to `onCall`. */
  function listenWith(onCall) {
    return listen(async (request, response) => {
      if (request.method !== 'POST') return response.writeHead(405).end();
      const { id, method, params } = await json(request);
      if (id === undefined) return response.writeHead(202).end();
      if (method === 'tools/call') return onCall(response, params.arguments);
      const result =
        method === 'initialize'
          ? { ...params, capabilities: { tools: {} }, serverInfo: params.clientInfo }
          : { tools: [{ name: 'work', inputSchema: { type: 'object' } }] };
      response.writeHead(200, { 'content-type': 'application/json' });
      response.end(JSON.stringify({ jsonrpc: '2.0', id, result }));
    });
  }

  test("a gateway's failure leaves the outcome unknown, and a refusal does not", async () => {
    const { url } = await listenWith((response, { status }) => response.writeHead(status).end());
    const { call } = await connect({ url });
    expect((await call('work', { status: 429 })).error.code).toBe('mcp_error');
    expect((await call('work', { status: 504 })).error).toMatchObject({
      code: 'mcp_disconnected',
      message: expect.stringMatching(/outcome is unknown.*HTTP 504/),
    });
  });

  test.each([true, false])('a cancelled call gives up its connection (stream begun: %s)', async (isBegun) => {
    const stop = new AbortController();
    let closed = false;
    const { url } = await listenWith((response) => {
      response.on('close', () => (closed = true));
      if (isBegun) response.writeHead(200, { 'content-type': 'text/event-stream' }).flushHeaders();
      stop.abort();
    });
    const { call } = await connect({ url });
    expect((await call('work', {}, { signal: stop.signal })).status).toBe('cancelled');
    await until(() => closed);
  });

  test("a key in the URL's path is hidden when the server repeats it", async () => {
    const { url } = await listen((request, response) => response.writeHead(404).end(`Cannot POST ${request.url}`));
    await expect(connect({ url: `${url}/0123456789abcdef/messages` })).rejects.toThrow(
      'Cannot POST /mcp/[redacted]/messages',
    );
  });

  test('headers are sent, and refused credentials are named but not shown', async () => {
    const sent = [];
    const { url } = await listen((request, response) => {
      sent.push(request.headers.authorization);
      response.writeHead(401, { connection: 'close' }).end(request.headers.authorization);
    });
    const error = await connect({ url, headers: { authorization: 'Bearer key-1234567890' } }).catch((thrown) => thrown);
    expect(sent).toEqual(['Bearer key-1234567890']);
    expect(error.code).toBe('mcp_connect_failed');
    expect(error.message).toMatch(/HTTP 401\. Check the credentials in its headers\.$/);
  });
});
