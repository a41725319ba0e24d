import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { createRuntime, wallClockStop } from 'rookery';
import { expect, onTestFinished, test, vi } from 'vitest';
import { serve, setUp, start, tempDir } from '../support/harness.js';
import { runProgram } from '../support/node.js';
import { calls, quickTool } from '../support/scripts.js';

test('a wrong or misspelt option is refused at once, by name', async () => {
  const { runtime, engine, server } = await setUp([]);
  const { model } = server;
  const push = quickTool('push', () => 1);
  const cases = [
    [() => createRuntime({ thread: 2 }), 'options.thread is not an option. Did you mean threads?'],
    [() => createRuntime({ limits: { maxDepth: -1 } }), 'options.limits.maxDepth must be a whole number'],
    [() => runtime.spawn({ model, maxRound: 3 }), 'Did you mean maxRounds?'],
    [() => runtime.spawn({ model, budget: { usd: '5' } }), 'options.budget.usd must be a number'],
    [() => runtime.spawn({ model, id: 'a/b' }), 'options.id must be'],
    [() => runtime.spawn({ model, inheritTools: true }), 'options.inheritTools is not an option'],
    [() => runtime.spawn({ model, tools: [push, push] }), 'two tools named push'],
    [() => runtime.spawn({ model, subAgents: { a: {} } }), 'options.subAgents.a.description is required'],
    [() => runtime.spawn({}), 'needs a model or an adapter'],
    [() => runtime.runs({ limit: 0 }), 'limit must be a whole number from 1'],
    [() => runtime.runs({ statuss: 'failed' }), 'Did you mean status?'],
    [
      () => engine.spawnChild({ supervision: { strategy: 'all' } }),
      "options.supervision.strategy must be one of 'one_for_one'",
    ],
    [() => engine.spawnChild({ restartFrom: 'start', tools: [push] }), 'would run the tool push twice'],
    [() => engine.spawnChild({ restartFrom: 'start', sharedConversation: true }), 'shared conversation'],
    [() => engine.runTask('x', { taskID: 'a' }), 'Did you mean taskId?'],
    [() => engine.runTask(undefined), 'prompt must be a string'],
    [() => engine.runTask('x', { taskContext: new WeakMap() }), 'options.taskContext'],
    [() => engine.stream('x', { onChunk() {} }), 'options.onChunk is not an option'],
    [() => engine.turn([{ role: 'robot', content: '' }], 'x'), 'history[0].role'],
    [() => engine.on('tool_started', () => {}), 'Did you mean tool_start?'],
    [() => engine.setBudget({ dollars: 1 }), 'budget.dollars is not an option'],
    [() => wallClockStop(2 ** 31), 'wallClockStop'],
  ];
  for (const [misuse, words] of cases) {
    await expect((async () => misuse())()).rejects.toMatchObject({
      code: 'invalid_option',
      message: expect.stringContaining(words),
    });
  }
  expect([server.requests, engine.children]).toEqual([[], []]);
});

test('a closed runtime refuses new work', async () => {
  const { runtime, engine, server } = await setUp([]);
  await runtime[Symbol.asyncDispose]();
  expect(engine.state).toBe('stopped');
  for (const work of [
    () => runtime.spawn({ model: server.model }),
    () => engine.runTask('x'),
    () => engine.spawnChild(),
  ]) {
    await expect(work()).rejects.toMatchObject({ code: 'closed' });
  }
});

test('the API key is in no event, log, result or ledger byte, even when a server or a tool says it', async () => {
  const apiKey = 'sk-very-secret-0123456789';
  const dir = tempDir();
  const server = await serve([
    calls('env', 'crash'),
    { error: { status: 401, message: `Incorrect API key: ${apiKey}` } },
  ]);
  const { runtime, logs } = await start({ ledger: join(dir, 'ledger.db') });
  const events = [];
  const tools = [
    quickTool('env', () => ({ KEY: apiKey })),
    quickTool('crash', () => Promise.reject(new Error(apiKey))),
  ];
  const engine = await runtime.spawn({
    model: { ...server.model, apiKey },
    tools,
    broadcast: (event) => events.push(event),
  });
  expect(await engine.runTask('go')).toMatchObject({
    error: { code: 'auth_failed' },
    toolResults: [{ result: { KEY: '[redacted]' } }, {}],
  });
  await runtime.close();
  const files = readdirSync(dir).map((name) => readFileSync(join(dir, name), 'latin1'));
  expect(
    inspect([events, logs, files, engine], { depth: null, showHidden: true, maxStringLength: null }),
  ).not.toContain(apiKey);
});

test('the default logger is pino, on stderr', async () => {
  const { model } = await serve(['ok']);
  const { stderr } = await runProgram(new URL('fixtures/listener-throws.js', import.meta.url), { model });
  expect(JSON.parse(stderr)).toMatchObject({ name: 'rookery', level: 50, err: { message: 'boom' } });
});

test.each(['OPENAI_API_KEY', 'ANTHROPIC_API_KEY', 'ANTHROPIC_AUTH_TOKEN'])(
  '%s is hidden in a tool result that is bound for another server',
  async (variable) => {
    vi.stubEnv(variable, 'sk-1234567890');
    onTestFinished(vi.unstubAllEnvs);
    const { engine, server } = await setUp([calls('t'), 'done'], {
      tools: [quickTool('t', () => 'KEY=sk-1234567890')],
    });
    await engine.runTask('go');
    expect(server.requests[1].last.content).toBe('KEY=[redacted]');
  },
);

test('a secret header from the environment is hidden in a tool result', async () => {
  vi.stubEnv('OPENAI_CUSTOM_HEADERS', 'X-Team: corvid-lovers\nX-Gateway-Key: hush:hush');
  onTestFinished(vi.unstubAllEnvs);
  const { engine } = await setUp([calls('t'), 'done'], { tools: [quickTool('t', () => 'corvid-lovers hush:hush')] });
  expect((await engine.runTask('go')).toolResults).toMatchObject([{ result: 'corvid-lovers [redacted]' }]);
});

test.each([
  ['12345678', { n: 9123456789 }, '{"n":9[redacted]9}'],
  ['lm-studio', 'lm-studio is up', 'lm-studio is up'],
])('hiding the key %s in a tool result breaks nothing', async (apiKey, value, result) => {
  const { runtime, server } = await setUp([calls('t'), 'done']);
  const engine = await runtime.spawn({ model: { ...server.model, apiKey }, tools: [quickTool('t', () => value)] });
  expect((await engine.runTask('go')).toolResults).toMatchObject([{ result }]);
});
