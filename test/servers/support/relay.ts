import { once } from 'node:events';
import http from 'node:http';
import { buffer } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { latch } from '../../support/harness.js';

/**
 * Passes everything to a server and back, except the end of the reply to the first request that has `text` in it. That
 * request therefore stays in flight, however fast the server is. Of a stream, the chunks up to `lastWord` get through.
 * `sent` resolves when the server has been sent the request, and `dropped` when the client has hung up on it.
 */
export async function holdReply({ origin }, text: string, lastWord?: string) {
  const sent = latch();
  const dropped = latch();
  let armed = true;

  async function relay(request, response) {
    const body = await buffer(request);
    const held = armed && body.includes(text);
    if (held) armed = false;
    const headers = { ...request.headers, 'accept-encoding': 'identity' };
    const upstream = http.request(origin + request.url, { method: request.method, headers, agent: false });
    upstream.on('error', () => response.destroy());
    response.on('close', () => {
      upstream.destroy();
      if (held) dropped.open();
    });
    const [reply] = await once(upstream.end(body, held ? sent.open : undefined), 'response');
    response.writeHead(reply.statusCode, reply.headers);
    if (!held) return void reply.pipe(response);
    let passed = '';
    reply.setEncoding('utf8').on('data', (chunk) => {
      if (!lastWord || passed.includes(lastWord)) return;
      passed += chunk;
      response.write(chunk);
    });
  }

  const server = http.createServer((request, response) => relay(request, response).catch(() => response.destroy()));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return { origin: `http://127.0.0.1:${server.address().port}`, sent: sent.opened, dropped: dropped.opened };
}
