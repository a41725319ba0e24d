// Builders of raw streams, and an engine to read them.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { tool } from 'rookery';
import { onTestFinished } from 'vitest';
import { serve, start } from '../support/harness.js';

export const DONE = 'data: [DONE]\n\n';

export function data(payload) {
  return `${payload.type ? `event: ${payload.type}\n` : ''}data: ${JSON.stringify(payload)}\n\n`;
}

export function chunk(delta, finish_reason = null, rest = {}) {
  return data({ choices: [{ index: 0, delta, finish_reason }], ...rest });
}

/** One piece of a Chat Completions tool call. */
export function fragment(index, id, name, args, rest = {}) {
  return chunk({ tool_calls: [{ index, id, function: { name, arguments: args }, ...rest }] });
}

const echo = tool({
  name: 'echo',
  description: 'Gives back its arguments',
  parameters: { type: 'object', properties: { n: { type: 'number' } } },
  execute: (args) => args,
});

let connections = 0;

/** An engine with the echo tool. `model` adds to the scripted server's model. */
export async function connect(script, model = {}, options = {}) {
  const server = await serve(script);
  // A thread remembers each server's dialect by URL and key, and a later test may be given the same port.
  server.model.apiKey += `-${++connections}`;
  return { server, ...(await spawn({ ...server.model, ...model }, options)) };
}

/** On the calling thread, where these tests start quickest. Those that need a host pass `threads`. */
export async function spawn(model, { threads = 0, ...options } = {}) {
  const { runtime, logs } = await start({ threads });
  const engine = await runtime.spawn({ model, tools: [echo], retry: { backoffMs: 1 }, ...options });
  const events = [];
  engine.on('event', (event) => events.push(event));
  return { runtime, engine, events, logs };
}

/** A loopback server of the test's own making. Resolves to its port. */
export async function listen(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.close();
    server.closeAllConnections();
  });
  return server.address().port;
}

/** A model whose server is this handler, for what a script cannot do. */
export async function modelServedBy(handler) {
  const server = createServer((request, response) => request.resume().on('end', () => handler(request, response)));
  return { name: 'gpt-4o', baseURL: `http://127.0.0.1:${await listen(server)}/v1` };
}
