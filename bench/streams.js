// The delay that a chat route adds to the first token, with 1,000 streams open. See docs/performance.md.
import assert from 'node:assert/strict';
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { describeMachine, percentile, readMachine } from '../dist/bench.js';

const options = {
  streams: { type: 'string', default: '1000' },
  'peer-node': { type: 'string' },
  role: { type: 'string' },
  given: { type: 'string' },
};
const { values } = parseArgs({ options });
const STREAMS = Number(values.streams);
const PIECES = 50;
const PIECE_MS = 400;
const REPLY_MS = PIECES * PIECE_MS;

async function listen(fetch) {
  const { serve } = await import('@hono/node-server');
  serve({ fetch, hostname: '127.0.0.1', port: 0 }, ({ port }) => process.send(`http://127.0.0.1:${port}`));
}

/** Each runs in a process of its own. */
const ROLES = {
  async model() {
    const { startScriptedServer } = await import('rookery/testing');
    const reply = { text: Array(PIECES).fill('word '), beforePiece: (index) => index > 0 && pause(PIECE_MS) };
    process.send((await startScriptedServer(() => reply, { record: false })).model);
  },

  async Rookery({ model, ledger }) {
    const [{ createRuntime }, { createHandler }] = await Promise.all([import('rookery'), import('rookery/server')]);
    const runtime = await createRuntime({ ledger, agents: { support: { model } }, concurrency: 2 * STREAMS });
    await listen(createHandler(runtime, { identify: ({ headers }) => ({ owner: headers.get('x-user') }) }));
  },

  async streamText({ model: { name, baseURL, apiKey } }) {
    const { convertToModelMessages, streamText } = await import('ai');
    const { createOpenAICompatible } = await import('@ai-sdk/openai-compatible');
    const model = createOpenAICompatible({ name: 'scripted', baseURL, apiKey })(name);
    await listen(async (incoming) => {
      const messages = await convertToModelMessages((await incoming.json()).messages);
      return streamText({ model, messages }).toUIMessageStreamResponse();
    });
  },
};

async function start(role, given = {}) {
  // The AI SDK asks for a newer Node than Rookery does, and is faster on it.
  const execPath = (role === 'streamText' && values['peer-node']) || process.execPath;
  const child = fork(import.meta.filename, ['--streams', STREAMS, '--role', role, '--given', JSON.stringify(given)], {
    execPath,
  });
  const [told] = await once(child, 'message');
  return { told, stop: () => child.kill('SIGKILL') && once(child, 'exit') };
}

/** Resolves with the time to the first word, once every word has come. */
async function timeReply(url, user, body) {
  const began = performance.now();
  const headers = { 'content-type': 'application/json', 'x-user': user };
  const [response] = await once(
    request(url, { method: 'POST', headers, agent: false }).end(JSON.stringify(body)),
    'response',
  );
  let [text, firstMs] = ['', undefined];
  for await (const piece of response.setEncoding('utf8')) {
    text += piece;
    if (firstMs === undefined && text.includes('word')) firstMs = performance.now() - began;
  }
  assert.equal(text.match(/word /g)?.length, PIECES, text.slice(-500));
  return firstMs;
}

/** Users arrive evenly within the length of one reply, and each sends two messages. Only the second is timed, when all are there. */
async function load(url, bodyOf) {
  let [open, least] = [0, Infinity];
  async function user(_, n) {
    await pause((0.9 * n * REPLY_MS) / STREAMS);
    open++;
    await timeReply(url, `u${n}`, bodyOf(`c${n}`, 'm1'));
    least = Math.min(least, open);
    const firstMs = await timeReply(url, `u${n}`, bodyOf(`c${n}`, 'm2'));
    open--;
    return firstMs;
  }
  const times = await Promise.all(Array.from({ length: STREAMS }, user));
  return { least, shares: [0.5, 0.95, 0.99].map((share) => percentile(times, share)) };
}

async function measure() {
  // Not the system's temporary folder, which may be in memory, where a flush costs nothing.
  const scratch = join(import.meta.dirname, '.rookery');
  mkdirSync(scratch, { recursive: true });
  const dir = mkdtempSync(join(scratch, 'streams-'));
  const { told: model, stop } = await start('model');
  console.log(describeMachine(readMachine()));
  const show = (name, { least, shares }, floor = [0, 0, 0]) =>
    console.log(
      `${name}: p50, p95, p99 of ${shares.map((ms, n) => (ms - floor[n]).toFixed(1)).join(', ')} ms, with ${least} or more streams open`,
    );

  const direct = await load(`${model.baseURL}/chat/completions`, () => ({
    model: model.name,
    stream: true,
    messages: [{ role: 'user', content: 'Hello' }],
  }));
  show('The model alone', direct);
  for (const role of ['Rookery', 'streamText']) {
    const server = await start(role, { model, ledger: join(dir, 'ledger.db') });
    const bodyOf = (id, messageId) => ({
      id,
      messages: [{ id: messageId, role: 'user', parts: [{ type: 'text', text: 'Hello' }] }],
    });
    show(`${role} adds`, await load(`${server.told}/agents/support/chat`, bodyOf), direct.shares);
    await server.stop();
  }
  await stop();
  rmSync(dir, { recursive: true });
}

process.on('disconnect', () => process.exit());
await (values.role ? ROLES[values.role](JSON.parse(values.given)) : measure());
