import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import { pipeline } from 'node:stream';
import { createMcpHandler } from '@modelcontextprotocol/server';
import { describe, expect, test } from 'vitest';
import { listen } from '../models/streams.js';
import { startProcess } from '../support/cli.js';
import { certificate, noOpenssl } from '../support/tls.js';
import { officialServer } from './fixtures/official.js';
import { command, connect, fixture, listenerOf, originOf } from './support.js';

describe('protocol version 2026-07-28', () => {
  test.each(['reject', 'stateless'])('is chosen over HTTP (older clients: %s)', async (legacy) => {
    const { call } = await connect({
      url: await originOf(createMcpHandler(officialServer, { legacy }).fetch),
      idleMs: 1,
    });
    // The server insists on a header for this argument, also in a session that has listed no tools.
    expect((await call('version', { region: 'eu' })).text).toBe('2026-07-28');
    expect((await call('large')).text).toContain('characters left out');
  });

  test('is used over stdio with a server that has no handshake', async () => {
    const { call } = await connect({ command, args: [fixture('official'), 'stdio'] });
    expect((await call('version')).text).toBe('2026-07-28');
  });

  test.each([500, 403, 200])('is given up where asking for it gets HTTP %i', async (status) => {
    const { fetch } = createMcpHandler(officialServer);
    const isProbe = ({ headers }) => headers.get('mcp-method') === 'server/discover';
    const url = await originOf((request) => (isProbe(request) ? new Response(null, { status }) : fetch(request)));
    expect((await (await connect({ url })).call('version')).text).toBe('older');
  });
});

describe.skipIf(noOpenssl)('HTTPS_PROXY', () => {
  const program = `
    import { createRuntime } from 'rookery';
    const runtime = await createRuntime({ threads: 0, ledger: ':memory:' });
    const call = ([tool]) => tool.execute({}, { signal: new AbortController().signal });
    console.log(await runtime.mcp({ url: process.argv[1], headers: { key: 'k' } }).then(call, (error) => error.message));
    await runtime.close();`;

  test.each([
    ['carries every request', 200, '', '2026-07-28', true],
    ['is passed by for a host in NO_PROXY', 200, '127.0.0.1', '2026-07-28', false],
    ['is named when it refuses', 407, '', 'Check the credentials in HTTPS_PROXY', true],
  ])('%s', async (_, status, NO_PROXY, said, isUsed) => {
    const { cert, identity } = certificate();
    const { fetch } = createMcpHandler(officialServer);
    const guarded = (request) => (request.headers.has('key') ? fetch(request) : new Response(null, { status: 401 }));
    const server = https.createServer(identity, listenerOf(guarded));
    const port = await listen(server);
    let [tunnels, connections] = [0, 0];
    server.on('connection', () => connections++);
    const proxy = http.createServer().on('connect', (_request, socket) => {
      tunnels++;
      socket.write(`HTTP/1.1 ${status} Said\r\ncontent-length: 0\r\n\r\n`);
      if (status === 200) pipeline(socket, net.connect(port, '127.0.0.1'), socket, () => {});
      else socket.end();
    });
    const env = { NODE_EXTRA_CA_CERTS: cert, HTTPS_PROXY: `http://127.0.0.1:${await listen(proxy)}`, NO_PROXY };
    const argv = [command, '--input-type=module', '-e', program, `https://127.0.0.1:${port}/mcp`];
    expect((await startProcess(argv, { cwd: process.cwd(), env }).exited).stdout).toContain(said);
    expect([tunnels > 0, connections > tunnels]).toEqual([isUsed, !isUsed]);
  });
});
