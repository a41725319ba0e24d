// Builders of raw streams, and an engine to read them.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { tool } from 'rookery';
import { onTestFinished } from 'vitest';
import { ofType, serve, start } from '../support/harness.js';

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
  const engine = await runtime.spawn({ model, tools: [echo], retry: { attempts: 4, backoffMs: 1 }, ...options });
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

/** A scripted reply with this status and body. */
export function answer(status, body, headers = {}) {
  return { error: { status, headers }, raw: [typeof body === 'string' ? body : JSON.stringify(body)] };
}

/** A reply of each API as its events. A reply is `{ reasoning, text, calls }`, and `split` cuts a text into its deltas. */
export const EVENTS = {
  chat({ reasoning = '', text = '', calls = [], stop = calls.length ? 'tool_calls' : 'stop' }, split = whole) {
    return [
      ...split(reasoning).map((piece) => chunk({ reasoning_content: piece })),
      ...split(text).map((content) => chunk({ content })),
      ...calls.flatMap(({ id, name, arguments: args }, index) => [
        fragment(index, id, name, ''),
        ...split(args).map((piece) => fragment(index, undefined, undefined, piece)),
      ]),
      chunk({}, stop),
      DONE,
    ];
  },
  responses({ reasoning = '', text = '', calls = [], stop = undefined }, split = whole) {
    const items = [
      reasoning && [
        { type: 'reasoning', id: 'rs', summary: [{ text: reasoning }] },
        'reasoning_summary_text',
        reasoning,
      ],
      text && [{ type: 'message', id: 'msg', content: [{ type: 'output_text', text }] }, 'output_text', text],
      ...calls.map(({ id, ...call }) => [
        { type: 'function_call', id: `fc_${id}`, call_id: id, ...call },
        'function_call_arguments',
        call.arguments,
      ]),
    ].filter(Boolean);
    const status = stop ? 'incomplete' : 'completed';
    const response = { status, incomplete_details: stop && { reason: stop }, output: items.map(([item]) => item) };
    return [
      ...items.flatMap(([item, kind, content], output_index) => [
        {
          type: 'response.output_item.added',
          output_index,
          item: { ...item, arguments: '', content: [], summary: [] },
        },
        ...split(content).map((delta) => ({ type: `response.${kind}.delta`, output_index, item_id: item.id, delta })),
        { type: 'response.output_item.done', output_index, item },
      ]),
      { type: `response.${status}`, response },
    ].map(data);
  },
  anthropic({ reasoning = '', text = '', calls = [], stop = calls.length ? 'tool_use' : 'end_turn' }, split = whole) {
    const blocks = [
      reasoning && [{ type: 'thinking', signature: 'sig' }, 'thinking_delta', 'thinking', reasoning],
      text && [{ type: 'text', text: '' }, 'text_delta', 'text', text],
      ...calls.map(({ id, name, arguments: args }) => [
        { type: 'tool_use', id, name, input: {} },
        'input_json_delta',
        'partial_json',
        args,
      ]),
    ].filter(Boolean);
    return [
      { type: 'message_start', message: { usage: { input_tokens: 700, output_tokens: 1 } } },
      ...blocks.flatMap(([content_block, type, field, content], index) => [
        { type: 'content_block_start', index, content_block },
        ...split(content).map((piece) => ({ type: 'content_block_delta', index, delta: { type, [field]: piece } })),
        { type: 'content_block_stop', index },
      ]),
      { type: 'message_delta', delta: { stop_reason: stop }, usage: { output_tokens: 9 } },
      { type: 'message_stop' },
    ].map(data);
  },
};

export const APIS = Object.keys(EVENTS);

function whole(text) {
  return text ? [text] : [];
}

/** A scripted reply in this API. */
export function replyIn(api, reply, split = whole) {
  return { raw: EVENTS[api](typeof reply === 'string' ? { text: reply } : reply, split) };
}

export function echoCall(n, id = `call_${n}`) {
  return { id, name: 'echo', arguments: `{"n":${n}}` };
}

/** Runs one prompt against the script. `ran` is what the tools returned, and `retries` the code of each retry. */
export async function converse(script, model = {}, options = {}) {
  const connection = await connect(script, model, options);
  const result = await connection.engine.runResponse('Go.');
  const ran = result.toolResults.filter(({ isError }) => !isError).map((each) => each.result);
  const retries = ofType(connection.events, 'model_retry').map(({ error }) => error.code);
  return { ...connection, result, ran, retries, bodies: connection.server.requests.map(({ body }) => body) };
}
