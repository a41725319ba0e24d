import { AsyncLocalStorage } from 'node:async_hooks';
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import { context, ROOT_CONTEXT, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-base';
import OpenAI from 'openai';
import { createRuntime, instrument, tool } from 'rookery';
import { afterEach, beforeEach, expect, test } from 'vitest';
import { latch, nextEvent, serve, setUp, start } from '../support/harness.js';

const exporter = new InMemorySpanExporter();
const open = new Set();
let brokenHook: 'onStart' | 'onEnd' | undefined;
const counter = {
  onStart(span) {
    if (brokenHook === 'onStart') throw new Error('The processor broke.');
    open.add(span);
  },
  onEnd(span) {
    open.delete(span);
    if (brokenHook === 'onEnd') throw new Error('The processor broke.');
  },
  forceFlush: async () => {},
  shutdown: async () => {},
};
trace.setGlobalTracerProvider(
  new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter), counter] }),
);
const storage = new AsyncLocalStorage();
context.setGlobalContextManager({
  active: () => storage.getStore() ?? ROOT_CONTEXT,
  with: (inside, work, self, ...args) => storage.run(inside, () => work.apply(self, args)),
  bind: (_, target) => target,
  enable() {},
  disable() {},
});
const app = trace.getTracer('app');

beforeEach(() => {
  exporter.reset();
  brokenHook = undefined;
});
afterEach(() => expect([...open].map((span) => span.name)).toEqual([]));

const spans = () => exporter.getFinishedSpans();
const named = (name) => spans().filter((span) => span.name === name);
const traces = () => new Set(spans().map((span) => span.spanContext().traceId)).size;
const ms = ([seconds, nanos]) => seconds * 1000 + nanos / 1e6;
const traced = (script, options = {}, tracing: unknown = true) => setUp(script, options, { tracing });

/** The finished spans as indented names, siblings in the order of their names. */
function tree(parentId?, depth = 0) {
  return spans()
    .filter((span) => span.parentSpanContext?.spanId === parentId)
    .map((span) => [' '.repeat(depth * 2) + span.name, ...tree(span.spanContext().spanId, depth + 1)])
    .sort()
    .flat();
}

function inSpan(name, work) {
  return app.startActiveSpan(name, (span) => work().finally(() => span.end()));
}

const lookup = tool({
  name: 'lookup',
  description: 'Look up',
  execute: () => inSpan('query', async () => 'SECRET result'),
});
const calls = (name, args = {}) => ({ toolCalls: [{ name, args }] });
const delegate = (task) => ({ name: 'delegate', args: { agent: 'scout', task } });
const subAgents = { scout: { description: 'Looks', tools: [lookup] } };

test('a tree on two threads makes one trace under the span of its caller', async () => {
  const { engine, events } = await traced(
    ({ prompt, round }) => {
      if (round > 0) return 'Done.';
      return prompt === 'Lead' ? { toolCalls: [delegate('a'), delegate('b')] } : calls('lookup');
    },
    { subAgents },
  );
  await inSpan('request', () => engine.runTask('Lead', { enableEvents: false }));

  const delegation = [
    '    execute_tool delegate',
    '      invoke_agent scout',
    '        chat gpt-4o',
    '        chat gpt-4o',
    '        execute_tool lookup',
    '          query',
  ];
  const lead = ['request', '  invoke_agent root', '    chat gpt-4o', '    chat gpt-4o'];
  expect(tree()).toEqual([...lead, ...delegation, ...delegation]);
  expect(traces()).toBe(1);
  const threads = events.filter(({ type }) => type === 'engine_spawned').map(({ threadId }) => threadId);
  expect(new Set([engine.threadId, ...threads]).size).toBe(2);
  for (const span of spans().filter(({ name }) => name.startsWith('chat'))) {
    const parent = spans().find((other) => other.spanContext().spanId === span.parentSpanContext.spanId);
    expect(ms(span.startTime)).toBeGreaterThanOrEqual(ms(parent.startTime));
    expect(ms(span.endTime)).toBeLessThanOrEqual(ms(parent.endTime));
  }
});

test('spans carry the attributes of the GenAI conventions, and no content', async () => {
  const usage = { inputTokens: 100, outputTokens: 10, cachedInputTokens: 40 };
  const broken = tool({ name: 'broken', description: 'Fails', execute: () => Promise.reject(new Error('SECRET')) });
  const toolCalls = [{ id: 'c1', name: 'lookup', args: { q: 'SECRET' } }, { name: 'broken' }];
  const { engine, server } = await traced(
    [{ error: { status: 503, message: 'SECRET' } }, { toolCalls, usage }, { text: 'SECRET reply', usage }],
    { tools: [lookup, broken], systemPrompt: 'SECRET rules' },
  );
  const result = await engine.runTask('SECRET prompt', { taskId: 't1' });

  const [agent] = named('invoke_agent root');
  const [refused, chat] = named('chat gpt-4o');
  expect(agent.attributes).toMatchObject({
    'gen_ai.operation.name': 'invoke_agent',
    'gen_ai.provider.name': 'openai',
    'gen_ai.agent.id': 'lead',
    'gen_ai.usage.input_tokens': 200,
    'rookery.usage.cost_usd': result.usage.costUsd,
    'rookery.task.id': 't1',
    'rookery.status': 'completed',
  });
  expect(agent.events.map(({ name }) => name)).toEqual(['rookery.model_retry']);
  expect(chat.kind).toBe(SpanKind.CLIENT);
  expect(chat.attributes).toMatchObject({
    'gen_ai.operation.name': 'chat',
    'gen_ai.request.model': 'gpt-4o',
    'gen_ai.response.finish_reasons': ['tool_calls'],
    'gen_ai.usage.input_tokens': 100,
    'gen_ai.usage.output_tokens': 10,
    'gen_ai.usage.cache_read.input_tokens': 40,
    'server.port': Number(new URL(server.url).port),
  });
  expect(named('execute_tool lookup')[0].attributes).toMatchObject({
    'gen_ai.tool.name': 'lookup',
    'gen_ai.tool.call.id': 'c1',
  });
  expect(spans().filter(({ status }) => status.code === SpanStatusCode.ERROR)).toEqual([
    refused,
    ...named('execute_tool broken'),
  ]);
  expect(JSON.stringify(spans().map((span) => [span.attributes, span.events, span.status]))).not.toContain('SECRET');
});

test('content is recorded when it is asked for', async () => {
  const script = [{ toolCalls: [{ id: 'c1', name: 'lookup', args: { q: 1 } }] }, 'Found.'];
  const { engine } = await traced(script, { tools: [lookup], systemPrompt: 'Be brief.' }, { content: true });
  await engine.runTask('Find it');

  const json = (span, key) => JSON.parse(span.attributes[`gen_ai.${key}`]);
  const [agent] = named('invoke_agent root');
  const [first, second] = named('chat gpt-4o');
  expect(json(agent, 'system_instructions')).toEqual([{ type: 'text', content: 'Be brief.' }]);
  expect(json(agent, 'input.messages')).toEqual([{ role: 'user', parts: [{ type: 'text', content: 'Find it' }] }]);
  expect(json(agent, 'output.messages')[0].parts).toEqual([{ type: 'text', content: 'Found.' }]);
  expect(json(first, 'output.messages')[0].parts).toEqual([
    { type: 'tool_call', id: 'c1', name: 'lookup', arguments: { q: 1 } },
  ]);
  expect(json(second, 'input.messages')).toEqual([
    { role: 'tool', parts: [{ type: 'tool_call_response', id: 'c1', response: 'SECRET result' }] },
  ]);
  expect(named('execute_tool lookup')[0].attributes).toMatchObject({
    'gen_ai.tool.call.arguments': '{"q":1}',
    'gen_ai.tool.call.result': 'SECRET result',
  });
});

test('the children of an engine that was never called share a trace with its later calls', async () => {
  const { engine } = await traced(() => 'Done.');
  const children = await Promise.all(['a', 'b'].map((purpose) => engine.spawnChild({ purpose })));
  await Promise.all(children.map((child) => child.runTask('Go')));
  await engine.runTask('Sum up');

  const call = (name) => [`  invoke_agent ${name}`, '    chat gpt-4o'];
  expect(tree()).toEqual(['create_agent root', ...call('a'), ...call('b'), ...call('root')]);
});

test("a child of an idle parent stays in the parent's trace, and links to a caller from another", async () => {
  const { engine } = await traced(() => 'Done.');
  await engine.runTask('Plan');
  const child = await engine.spawnChild({ purpose: 'worker' });
  await inSpan('request', () => child.runTask('Go'));

  expect(tree()).toEqual(['invoke_agent root', '  chat gpt-4o', '  invoke_agent worker', '    chat gpt-4o', 'request']);
  expect(named('invoke_agent worker')[0].links[0].context).toEqual(named('request')[0].spanContext());
});

test('a child that an inline tool starts hangs under that tool', async () => {
  const execute = async (_, { spawnChild }) => (await (await spawnChild({ purpose: 'aide' })).runTask('Help')).text;
  const { engine } = await traced([calls('ask'), 'Helped.', 'Done.'], {
    tools: [tool({ name: 'ask', description: 'Ask', execute })],
  });
  await engine.runTask('Go');
  expect(tree().slice(-3)).toEqual(['  execute_tool ask', '    invoke_agent aide', '      chat gpt-4o']);
});

test('a pause ends every span, and the resumed call joins the same trace', async () => {
  const { engine } = await traced(
    [{ toolCalls: [delegate('a')] }, { error: { status: 402, code: 'insufficient_quota' } }, 'Seen.', 'Done.'],
    { subAgents },
  );
  expect((await engine.runTask('Lead')).status).toBe('credit_exhausted');
  expect(open.size).toBe(0);
  expect(named('execute_tool delegate')[0].attributes['rookery.unfinished']).toBe(true);
  expect(named('invoke_agent root')[0].status.code).toBe(SpanStatusCode.UNSET);

  expect((await engine.resume()).status).toBe('completed');
  expect(named('invoke_agent scout')).toHaveLength(2);
  expect(traces()).toBe(1);
});

test.each(['cancel', 'close'])('no span is left open after a %s', async (way) => {
  const running = latch();
  const hang = tool({ name: 'hang', description: 'Hangs', execute: () => new Promise(() => running.open()) });
  const { engine, runtime } = await traced([{ toolCalls: [delegate('a')] }, calls('hang')], {
    subAgents: { scout: { description: 'Looks', tools: [hang] } },
  });
  const results = [engine.runTask('Lead'), engine.runTask('Queued')];
  await running.opened;
  expect(open.size).toBe(4);
  await (way === 'cancel' ? engine.cancel() : runtime.close());
  await Promise.all(results);

  expect(open.size).toBe(0);
  expect(named('invoke_agent root').map((span) => span.attributes['rookery.status'])).toEqual([
    'cancelled',
    'cancelled',
  ]);
});

test('an approval is marked on the span, and a denied call is an error', async () => {
  const { engine, runtime } = await traced([calls('lookup'), 'Fine.'], { tools: [lookup], gate: () => 'ask' });
  const asked = nextEvent(engine, 'approval_requested');
  const result = engine.runTask('Go');
  await runtime.deny((await asked).approvalId);
  await result;

  const events = named('invoke_agent root')[0].events.map(({ name }) => name);
  expect(events).toEqual(['rookery.approval_requested', 'rookery.approval_decided']);
  expect(named('execute_tool lookup')[0].attributes['error.type']).toBe('denied');
});

test('a failed call and a refused one end their spans as errors', async () => {
  const { engine } = await traced([{ error: { status: 401 } }]);
  const { error } = await engine.runTask('One', { taskId: 't' });
  await expect(engine.runTask('Two', { taskId: 't' })).rejects.toMatchObject({ code: 'task_changed' });
  expect(named('invoke_agent root').map((span) => span.attributes['error.type'])).toEqual([error.code, 'refused']);
});

test.each(['onStart', 'onEnd'] as const)('a processor whose %s throws does no harm to a call', async (hook) => {
  const clock = tool({ name: 'clock', description: 'Tells the time', execute: () => 'noon' });
  const { engine, logs } = await traced([calls('clock'), 'Noon.', 'Still noon.'], { tools: [clock] });
  const child = await engine.spawnChild({ inheritTools: true });
  brokenHook = hook;
  expect(await child.runTask('When?')).toMatchObject({ text: 'Noon.', toolResults: [{ result: 'noon' }] });
  expect((await child.runTask('And now?')).text).toBe('Still noon.');
  expect(logs.filter(({ level }) => level === 'error')).toEqual([]);
});

test('with tracing off there are no spans, though a provider is registered', async () => {
  const { engine } = await setUp(['Done.']);
  await engine.runTask('Go');
  expect(spans()).toEqual([]);
});

test.each([false, true])('with tracing: %s, whether OpenTelemetry is loaded is the same', async (tracing) => {
  const program = `
    import { createRequire } from 'node:module';
    import { createRuntime } from 'rookery';
    await (await createRuntime({ ledger: ':memory:', threads: 0, tracing: ${tracing} })).close();
    console.log(Object.keys(createRequire(import.meta.url).cache).some((file) => file.includes('opentelemetry')));`;
  const { stdout } = await promisify(execFile)(process.execPath, ['--input-type=module', '-e', program]);
  expect(stdout.trim()).toBe(String(tracing));
});

test('a wrong tracing option is refused by name', async () => {
  await expect(createRuntime({ tracing: { contents: true } })).rejects.toThrow('Did you mean content?');
});

test('an item has a span, with its steps and the engines inside it below', async () => {
  const { runtime, server } = await setUp(() => 'Hello', {}, { tracing: true });
  await runtime.map([1], async (_, item) => {
    await item.step('read', () => 1);
    await item.llmStep('guess', () => 'text');
    return (await (await runtime.spawn({ model: server.model })).runTask('Go')).text;
  });
  const [item] = named('invoke_workflow item');
  expect(item.attributes).toMatchObject({ 'rookery.status': 'completed' });
  const below = spans().filter((span) => span.parentSpanContext?.spanId === item.spanContext().spanId);
  expect(below.map(({ name }) => name)).toEqual(['step read', 'chat guess', 'invoke_agent root']);
});

/** What each span of a model request says of its settings. */
function asked() {
  const isSetting = ([key]) => /^gen_ai\.(request\.(?!model)|output\.type)/.test(key);
  return spans()
    .filter(({ kind }) => kind === SpanKind.CLIENT)
    .map(({ attributes }) => Object.fromEntries(Object.entries(attributes).filter(isSetting)));
}

test('a request is marked as streaming only if it was, and as JSON only if that was asked for', async () => {
  const { engine, server } = await traced(() => '{}');
  await engine.runTask('Plain');
  await engine.runResponse('Whole', { streaming: false });
  await engine.runTask('Typed', { output: { type: 'object' } });
  expect(server.requests.map(({ body }) => body.stream)).toEqual([true, false, true]);
  expect(asked()).toEqual([
    { 'gen_ai.request.stream': true },
    {},
    { 'gen_ai.request.stream': true, 'gen_ai.output.type': 'json' },
  ]);
  const types = named('invoke_agent root').map(({ attributes }) => attributes['gen_ai.output.type']);
  expect(types).toEqual([undefined, undefined, 'json']);
});

test.each([
  ['chat', { seed: 0, temperature: 0.5 }, { 'gen_ai.request.seed': 0, 'gen_ai.request.temperature': 0.5 }],
  ['chat', { stop: 'END', seed: null }, { 'gen_ai.request.stop_sequences': ['END'] }],
  ['chat', { response_format: { type: 'json_object' } }, { 'gen_ai.output.type': 'json' }],
  ['responses', { text: { format: { type: 'text' } } }, { 'gen_ai.output.type': 'text' }],
  ['anthropic', { output_config: { format: { type: 'json_schema', schema: {} } } }, { 'gen_ai.output.type': 'json' }],
])('the %s params %j are attributes', async (api, params, attributes) => {
  const { model } = await serve(() => '{}');
  const { runtime } = await start({ tracing: true, threads: 0 });
  await (await runtime.spawn({ model: { ...model, api, params } })).runTask('Go');
  expect(asked()).toEqual([{ ...attributes, 'gen_ai.request.stream': true }]);
  expect(named('invoke_agent root')[0].attributes).toMatchObject(attributes);
});

test("the span of an item's own request has its provider, server and settings", async () => {
  const { model } = await serve(() => '{}');
  const { runtime } = await start({ tracing: true, threads: 0 });
  const { completions } = instrument(new OpenAI(model)).chat;
  const request = { model: 'gpt-4o', messages: [{ role: 'user', content: 'Go' }] };
  await runtime.map([1], async (_, item) => {
    await completions.create({ ...request, seed: 7, response_format: { type: 'json_object' } });
    for await (const _ of await completions.create({ ...request, stream: true }));
    return item.llmStep('unseen', () => 'text');
  });
  expect(asked()).toEqual([
    { 'gen_ai.request.seed': 7, 'gen_ai.output.type': 'json' },
    { 'gen_ai.request.stream': true },
    {},
  ]);
  expect(named('chat gpt-4o')[0].attributes).toMatchObject({
    'gen_ai.provider.name': 'openai',
    'server.port': Number(new URL(model.baseURL).port),
  });
});

test('a request is traced with the server that it went to, after a handoff and after a fallback', async () => {
  const front = await serve([{ toolCalls: [{ name: 'transfer_to_billing', args: {} }] }]);
  const down = await serve([{ error: { status: 503 } }]);
  const standby = await serve(['paid']);
  const { runtime } = await start({ tracing: true });
  const billing = {
    description: 'Bills',
    model: { ...down.model, name: 'down' },
    fallback: [createOpenAICompatible({ name: 'local', baseURL: standby.model.baseURL })('standby')],
  };
  const engine = await runtime.spawn({ model: front.model, retry: { attempts: 1 }, handoffs: { billing } });
  expect(await engine.runTask('pay')).toMatchObject({ text: 'paid' });
  const chats = spans().filter(({ name }) => name.startsWith('chat'));
  const portOf = ({ model }) => Number(new URL(model.baseURL).port);
  expect(chats.map(({ attributes }) => [attributes['gen_ai.provider.name'], attributes['server.port']])).toEqual([
    ['openai', portOf(front)],
    ['openai', portOf(down)],
    ['local', undefined],
  ]);
});
