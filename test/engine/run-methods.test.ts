import { externalCallbackStop, ToolRegistry, tokenBudgetStop, wallClockStop } from 'rookery';
import { describe, expect, test } from 'vitest';
import { latch, nextEvent, ofType, setUp } from '../support/harness.js';
import { aborted, calls, heldTool, never, quickTool, spawnMany } from '../support/scripts.js';

let ticks = 0;
const tick = quickTool('tick', () => ++ticks);

describe.each([2, 0])('with %i threads', (threads) => {
  test('a task goes through the states, and its result holds the work', async () => {
    const add = quickTool('add', ({ a, b }) => ({ sum: a + b }));
    const script = [calls(['add', { a: 2, b: 3 }]), { text: ['It is ', '5.'] }];
    const { engine, events, server } = await setUp(script, { tools: [add], systemPrompt: 'Be brief.' }, { threads });
    const result = await engine.runTask('2 + 3?');

    expect(result).toMatchObject({ status: 'completed', text: 'It is 5.', rounds: 2, outcome: { status: 'ok' } });
    expect(result.toolResults).toEqual([
      { callId: expect.any(String), name: 'add', args: { a: 2, b: 3 }, result: { sum: 5 }, isError: false },
    ]);
    expect(result.messages.map(({ role }) => role)).toEqual(['user', 'assistant', 'tool', 'assistant']);
    expect(await engine.messages()).toEqual(result.messages);
    expect(events.map((event) => (event.type === 'state_changed' ? event.to : event.type)).join(' ')).toBe(
      'task_started reasoning task_progressed usage acting tool_start thinking_step tool_end thinking_done ' +
        'reasoning task_progressed text_delta text_delta usage idle turn_complete',
    );
    expect(server.requests[1].system).toBe('Be brief.');
    expect(engine.threadId === 0).toBe(threads === 0);
  });
});

test('runSingleTurn makes one model call and runs its actions', async () => {
  const { engine, server } = await setUp([calls('tick'), 'plain'], { tools: [tick] });
  expect(await engine.runSingleTurn('go')).toMatchObject({
    status: 'completed',
    rounds: 1,
    toolResults: [{ name: 'tick' }],
  });
  expect((await engine.runSingleTurn('again', { toolsEnabled: false, streaming: false })).text).toBe('plain');
  expect(server.requests.map(({ tools, body }) => [tools, Boolean(body.stream)])).toEqual([
    [['tick'], true],
    [[], false],
  ]);
});

test('maxRounds ends a call with every tool call answered', async () => {
  const { engine } = await setUp(() => calls('tick'), { tools: [tick] });
  const result = await engine.runResponse('go', { maxRounds: 3 });
  expect(result).toMatchObject({ status: 'max_rounds', rounds: 3, outcome: { status: 'degraded' } });
  expect(result.toolResults).toHaveLength(3);
});

test('a task with completion phrases goes on until a whole line is one', async () => {
  const { engine, events } = await setUp(['I am not DONE yet', 'All there.\n DONE \n']);
  expect(await engine.runTask('work', { completionPhrases: ['DONE'] })).toMatchObject({
    status: 'completed',
    rounds: 2,
  });
  expect(ofType(events, 'nudge')).toMatchObject([{ name: 'continue' }]);
});

test('task context reaches the model, and callbacks hear each message and the result', async () => {
  const { engine, server, events } = await setUp([calls('tick'), 'done'], { tools: [tick] });
  const heard = [];
  const result = await engine.runTask('work', {
    taskContext: { ticket: 7 },
    enableEvents: false,
    onMessage: (message) => heard.push(message),
    onCompletion: async (final) => heard.push(await final),
  });
  expect(server.requests[0].prompt).toContain('"ticket": 7');
  expect(heard).toEqual([...result.messages, result]);
  expect(events.filter(({ type }) => type.startsWith('task_'))).toEqual([]);
});

test('listeners and callbacks that throw are logged and harm nothing', async () => {
  const boom = () => {
    throw new Error('boom');
  };
  const { engine, logs } = await setUp(() => 'fine', {
    broadcast: async () => boom(),
  });
  const later = [];
  engine.on('turn_complete', boom).on('turn_complete', async () => boom());
  engine.on('turn_complete', (event) => later.push(event));
  expect((await engine.runTask('go', { onMessage: boom, onCompletion: boom })).status).toBe('completed');
  expect((await engine.runResponse('go', { onChunk: boom })).status).toBe('completed');
  expect(later).toHaveLength(2);
  const logged = new Set(logs.filter(({ level }) => level === 'error').map(({ message }) => message));
  expect([...logged].sort()).toEqual(
    ['A listener for turn_complete', 'An event sink', 'onChunk', 'onCompletion', 'onMessage'].map(
      (what) => `${what} threw`,
    ),
  );
});

test('stream yields the chunks, and leaving it early cancels the request', async () => {
  const { engine, server } = await setUp([{ text: ['a', 'b'] }, { text: ['c'], stall: true }]);
  const whole = engine.stream('one');
  const chunks = [];
  for await (const chunk of whole) chunks.push(chunk);
  expect([chunks, (await whole.result).status]).toEqual([['a', 'b'], 'completed']);

  const left = engine.stream('two');
  for await (const _ of left) break;
  expect((await left.result).status).toBe('cancelled');
  await aborted(server.requests[1].signal);
});

test('a cut reply is retried for listeners, but fails a reader who has had part of it', async () => {
  const cut = { text: ['half'], cut: 'close' };
  const { engine, events, server } = await setUp([cut, 'whole', cut]);
  expect((await engine.runResponse('one')).text).toBe('whole');
  expect(events.filter(({ type }) => /^(text|model)_/.test(type)).map(({ type }) => type)).toEqual([
    'text_delta',
    'text_reset',
    'model_retry',
    'text_delta',
  ]);

  const child = await engine.spawnChild();
  expect(await child.stream('two').result).toMatchObject({ status: 'failed', error: { code: 'stream_cut' } });
  server.assertDone();
});

test("turn works on the caller's history and leaves the engine's own alone", async () => {
  const { engine, server } = await setUp([calls('tick'), 'first', 'second'], { tools: [tick] });
  const sunk = [];
  const first = await engine.turn([], 'hello', { sink: async (event) => sunk.push(event.type) });
  const second = await engine.turn(first.messages, { role: 'user', content: 'more' });
  expect(second.messages).toEqual([
    { role: 'user', content: 'more' },
    { role: 'assistant', content: 'second' },
  ]);
  expect(server.requests[2].messages.map(({ role }) => role)).toEqual([
    'user',
    'assistant',
    'tool',
    'assistant',
    'user',
  ]);
  expect(sunk.filter((type) => type === 'turn_complete')).toHaveLength(1);
  expect(await engine.messages()).toEqual([]);
  await expect(engine.turn(first.messages.slice(0, 2), 'x')).rejects.toThrow(/no result beside the tool call/);
});

test('calls on a busy engine queue, and a queued one can be cancelled alone', async () => {
  const go = latch();
  const { engine, server, events } = await setUp(async ({ prompt }) => (await go.opened) ?? `re ${prompt}`);
  const abort = new AbortController();
  const results = [engine.runTask('a'), engine.runTask('b', { signal: abort.signal }), engine.runTask('c')];
  abort.abort();
  expect((await results[1]).status).toBe('cancelled');
  go.open();
  expect((await Promise.all(results)).map(({ text }) => text)).toEqual(['re a', '', 're c']);
  expect(server.requests[1].messages.map(({ content }) => content)).toEqual(['a', 're a', 'c']);
  expect(ofType(events, 'turn_complete')).toHaveLength(3);
});

test("a registry's changes are seen by the next call", async () => {
  const tools = new ToolRegistry();
  const { engine, server } = await setUp(() => 'ok', { tools });
  await engine.runTask('a');
  tools.register(tick);
  await engine.runTask('b');
  expect(server.requests.map((request) => request.tools)).toEqual([[], ['tick']]);
});

test('the same call with the same result is nudged, and then ends as stalled', async () => {
  const { engine, events } = await setUp(() => calls('same'), { tools: [quickTool('same', () => 1)] });
  expect((await engine.runTask('go')).status).toBe('stalled');
  expect(ofType(events, 'nudge')).toMatchObject([{ name: 'stall' }]);
});

describe('limits', () => {
  test('tokenBudgetStop ends a call once the context has outgrown it', async () => {
    const script = ({ round }) => ({ ...calls('tick'), usage: { inputTokens: 400 * (round + 1), outputTokens: 5 } });
    const { engine } = await setUp(script, { tools: [tick], stopConditions: [tokenBudgetStop(1_000)] });
    expect(await engine.runTask('go')).toMatchObject({ status: 'context_limit', rounds: 3 });
  });

  test('a stop callback sees the work so far', async () => {
    const { engine } = await setUp(() => ({ text: 'on it', ...calls('tick') }), { tools: [tick] });
    const seen = [];
    engine.addStopCondition(externalCallbackStop(async (context) => seen.push(context) === 3));
    const result = await engine.runTask('go');
    expect(result).toMatchObject({ status: 'stop_condition', rounds: 2 });
    expect(seen[2]).toEqual({ rounds: 2, text: 'on it', usage: result.usage, elapsedMs: expect.any(Number) });
  });

  test('the wall clock interrupts a model call in flight', async () => {
    const { engine } = await setUp(never, { stopConditions: [wallClockStop(100)] });
    expect((await engine.runTask('go')).status).toBe('wall_clock');
  });

  test('a cancel interrupts a tool, answers the calls behind it, and leaves a valid history', async () => {
    const slow = heldTool('slow');
    const { engine, server } = await setUp([calls('slow', 'tick'), 'next'], { tools: [slow.tool, tick] });
    const running = engine.runTask('go');
    const { signal } = await slow.entered;
    await engine.cancel();
    expect(await running).toMatchObject({
      status: 'cancelled',
      toolResults: [{ isError: true }, { result: expect.stringMatching(/^Not run/) }],
    });
    expect([signal.aborted, engine.state]).toEqual([true, 'idle']);
    expect((await engine.runTask('again')).text).toBe('next');
    expect(server.requests[1].messages.map(({ role }) => role)).toEqual(['user', 'assistant', 'tool', 'tool', 'user']);
  });

  test('a cancel ends a backoff', async () => {
    const { engine } = await setUp(() => ({ error: { status: 500 } }), { retry: { backoffMs: 600_000 } });
    const running = engine.runTask('go');
    await nextEvent(engine, 'model_retry');
    await engine.cancel();
    expect((await running).status).toBe('cancelled');
  });

  test('stepMs bounds a model call, and a tool with no timeout of its own and no child at work', async () => {
    const { engine } = await setUp(({ prompt }) => (prompt === 'model' ? never() : calls(prompt)), {
      tools: [quickTool('slow', never), quickTool('parent', (_, { spawnChild }) => spawnChild().then(never))],
      timeouts: { stepMs: 2_000 },
    });
    const [one, other] = await spawnMany(engine, 2, { inheritTools: true, restart: 'never' });
    const [model, ...tools] = await Promise.all([
      engine.runTask('model'),
      one.runTask('slow'),
      other.runTask('parent'),
    ]);
    expect(model).toMatchObject({ status: 'step_timeout', usage: { estimated: true } });
    for (const tool of tools) expect(tool).toMatchObject({ status: 'step_timeout', toolResults: [{ isError: true }] });
  });
});
