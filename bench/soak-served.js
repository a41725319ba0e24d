// Waves of conversations over HTTP under faults, for as long as asked. Exits 1 if anything is lost or memory is not flat.
import { once } from 'node:events';
import { request } from 'node:http';
import { text as readText } from 'node:stream/consumers';
import { serve } from '@hono/node-server';
import { createRuntime } from 'rookery';
import { createHandler } from 'rookery/server';
import { converse, findMistake, startModel } from '../dist/bench.js';
import { conclude, countCalls, ledger, logger, problems, readFlags, soak, workers } from './soaking.js';

const [POSTS, ROUNDS] = [3, 2];
const SCENARIO = { posts: POSTS, rounds: ROUNDS, resultBytes: 512, latencyMs: 20, faultRate: 0.05 };
const POSTS_PER_HANG_UP = 7;
const TENANTS = 5;

const { minutes, conversations } = readFlags('node bench/soak-served.js', 'conversations', 100);
const injected = { cuts: 0, 429: 0, 500: 0, kills: 0, restarts: 0, 'hang-ups': 0 };
const model = await startModel(SCENARIO);

/** The hosts that have had an engine. The first is never killed, since a host that is replaced takes its leaks with it. */
const hosts = new Set();

function killHost() {
  const victim = [...hosts].slice(1).find((threadId) => workers.has(threadId));
  if (!victim) return;
  injected.kills++;
  hosts.delete(victim);
  void workers.get(victim).terminate();
}

const counter = countCalls(killHost);

function count(event) {
  if (event.type === 'engine_spawned') hosts.add(event.threadId);
  if (event.type === 'model_retry') injected[event.error.status ?? 'cuts']++;
  if (event.type === 'engine_restarted') injected.restarts++;
}

const agents = { worker: { model: model.model, tools: [counter.tool], retry: { backoffMs: 5 }, broadcast: count } };
const runtime = await createRuntime({ threads: 2, ledger, logger, agents });
const identify = ({ headers }) => {
  const owner = headers.get('x-user');
  return { owner, accounts: [`tenant:${Number(/\d+$/.exec(owner)) % TENANTS}`] };
};
const server = serve({ fetch: createHandler(runtime, { identify }), hostname: '127.0.0.1', port: 0 });
await once(server, 'listening');
const url = `http://127.0.0.1:${server.address().port}/agents/worker/chat`;

/** Sends a message as `useChat` does. Each conversation has a user of its own. */
async function send(id, job) {
  const headers = { 'content-type': 'application/json', 'x-user': id };
  const messages = [{ id: job, role: 'user', parts: [{ type: 'text', text: job }] }];
  const [response] = await once(
    request(url, { method: 'POST', headers }).end(JSON.stringify({ id, messages })),
    'response',
  );
  return response;
}

let posted = 0;

async function post(id, job) {
  // This client loses its connection, and sends the same message again.
  if (++posted % POSTS_PER_HANG_UP === 0) {
    (await send(id, job)).destroy();
    injected['hang-ups']++;
  }
  const stream = await readText(await send(id, job));
  const chunks = [...stream.matchAll(/^data: (\{.*)$/gm)].map(([, json]) => JSON.parse(json));
  const lastText = chunks.slice(chunks.findLastIndex(({ type }) => type === 'text-start'));
  const mistake = findMistake(job, ROUNDS, { text: lastText.map(({ delta = '' }) => delta).join('') });
  if (mistake || chunks.at(-1)?.type !== 'finish')
    problems.push(`${mistake ?? job}. Its stream ends: ${stream.slice(-300)}`);
}

const waveOf = (wave) => ({ prefix: `wave-${wave}-`, count: conversations, posts: POSTS });

const runWave = (wave) => counter.during(wave, conversations * POSTS * ROUNDS, () => converse(waveOf(wave), post));

const { samples, elapsedMinutes } = await soak(minutes, runWave);
server.close();
await runtime.close();
await model.close();

// A new runtime can see only what reached the file: each post once, with its tool results and its answer.
const reader = await createRuntime({ threads: 0, ledger });
const expected = `user ${'assistant tool '.repeat(ROUNDS)}assistant `.repeat(POSTS);
for (const wave of samples.keys())
  await converse({ ...waveOf(wave), posts: 1 }, async (id) => {
    const found = (await reader.conversation('worker', id).messages()).map(({ role }) => `${role} `).join('');
    if (found !== expected) problems.push(`The ledger's messages for ${id} are: ${found || 'none'}`);
  });
await reader.close();

const summary = [
  `${elapsedMinutes.toFixed(1)} minutes, ${samples.length} waves, ${samples.length * conversations} conversations, ${posted} posts, ${posted * ROUNDS} tool calls`,
  `Faults: ${injected.cuts} cut streams, ${injected[429]} 429s, ${injected[500]} 500s, ${injected['hang-ups']} clients that hung up, ${injected.kills} hosts killed under ${injected.restarts} calls`,
];
conclude(summary, samples, injected);
