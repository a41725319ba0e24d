import { execFile } from 'node:child_process';
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import { pipeline } from 'node:stream';
import { promisify } from 'node:util';
import { brotliCompressSync, deflateSync, gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { nextEvent, ofType } from '../support/harness.js';
import { certificate, noOpenssl } from '../support/tls.js';
import { chunk, connect, DONE, listen, modelServedBy, spawn } from './streams.js';

const hello = chunk({ content: 'Hello' }) + DONE;

test.each([
  ['gzip', gzipSync],
  ['deflate', deflateSync],
  ['br', brotliCompressSync],
])('a reply compressed with %s is read, and one that is cut or corrupt is retried', async (encoding, compress) => {
  const bytes = compress(hello);
  const answers = [
    (response) => response.write(bytes.subarray(0, 20), () => response.destroy()),
    (response) => response.end('not compressed at all'),
    (response) => response.end(bytes),
  ];
  const model = await modelServedBy((_, response) => answers.shift()(response.setHeader('content-encoding', encoding)));
  const { engine, events } = await spawn(model);
  expect((await engine.runResponse('Go.')).text).toBe('Hello');
  expect(ofType(events, 'model_retry').map(({ error }) => error.code)).toEqual(['stream_cut', 'stream_cut']);
});

test('calls share a connection, and one that has gone stale costs no retry', async () => {
  const sockets = [];
  const model = await modelServedBy(({ socket }, response) =>
    sockets.push(socket) === 3 ? socket.destroy() : response.end(hello),
  );
  const { engine } = await spawn(model, { threads: 1, retry: { attempts: 1 } });
  for (let call = 0; call < 3; call++) expect((await engine.runResponse('Go.')).text).toBe('Hello');
  expect(sockets.map((socket) => socket === sockets[0])).toEqual([true, true, true, false]);
});

test('a server that takes a request and hangs up may have billed it', async () => {
  const { engine } = await spawn(await modelServedBy(({ socket }) => socket.destroy()), { retry: { attempts: 1 } });
  expect(await engine.runResponse('Go.')).toMatchObject({ error: { code: 'stream_cut' }, usage: { estimated: true } });
});

test('cancelling a call ends its HTTP request', async () => {
  const { engine, server } = await connect([{ text: 'Half', stall: true }], {}, { threads: 1 });
  const running = engine.runResponse('Go.');
  await nextEvent(engine, 'text_delta');
  const hungUp = once(server.requests[0].signal, 'abort');
  await engine.cancel();
  await hungUp;
  expect((await running).status).toBe('cancelled');
});

describe.skipIf(noOpenssl)('over TLS', () => {
  const program = `
    import { createRuntime } from 'rookery';
    const runtime = await createRuntime({ threads: 1, ledger: ':memory:' });
    const engine = await runtime.spawn({ model: { name: 'm', baseURL: process.argv[1] }, retry: { attempts: 1 } });
    const results = [await engine.runResponse('Go.'), await engine.runResponse('Again.')];
    console.log(results.map(({ text, error }) => error?.message ?? text).join());
    await runtime.close();`;

  /** Certificates are trusted at start-up, so the engine runs in a process of its own. */
  async function callThrough(environmentFor) {
    const { cert, identity } = certificate();
    const port = await listen(https.createServer(identity, (_, response) => response.end(hello)));

    let tunnels = 0;
    const proxy = http.createServer().on('connect', (_, socket) => {
      tunnels++;
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      pipeline(socket, net.connect(port, '127.0.0.1'), socket, () => {});
    });
    const env = { NODE_EXTRA_CA_CERTS: cert, ...environmentFor(`http://127.0.0.1:${await listen(proxy)}`) };
    const argv = ['--input-type=module', '-e', program, `https://127.0.0.1:${port}/v1`];
    const { stdout } = await promisify(execFile)(process.execPath, argv, { env });
    return { said: stdout.trim(), tunnels };
  }

  test('calls share one tunnel through HTTPS_PROXY', async () => {
    expect(await callThrough((HTTPS_PROXY) => ({ HTTPS_PROXY }))).toEqual({ said: 'Hello,Hello', tunnels: 1 });
  });

  test('a host in NO_PROXY is called directly', async () => {
    const outcome = await callThrough((HTTPS_PROXY) => ({ HTTPS_PROXY, NO_PROXY: '.internal, 127.0.0.1' }));
    expect(outcome).toEqual({ said: 'Hello,Hello', tunnels: 0 });
  });

  test('a certificate that is not trusted is refused', async () => {
    const { said } = await callThrough(() => ({ NODE_EXTRA_CA_CERTS: '' }));
    expect(said).toMatch(/cannot be reached \(DEPTH_ZERO_SELF_SIGNED_CERT\)/);
  });
});
