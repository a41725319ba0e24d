import { tool } from 'rookery';
import { describe, expect, test } from 'vitest';
import { latch, nextEvent, ofType, setUp } from '../support/harness.js';
import { blocksOf, textOf } from './support.js';

const NEVER_MS = 600_000;
const toolThat = (name, execute, options = {}) => tool({ name, description: name, execute, ...options });
const deltas = (events) => ofType(events, 'text_delta').map((event) => event.text);

describe('live text', () => {
  test('comes piece by piece by default, with no blocks', async () => {
    const { engine, events } = await setUp([{ text: ['# One', ' two', ' 😀'] }]);
    const result = await engine.runResponse('Count');
    expect(deltas(events)).toEqual(['# One', ' two', ' 😀']);
    expect(result.text).toBe('# One two 😀');
    expect(blocksOf(events)).toEqual([]);
  });

  test('is flushed before a tool event and before turn_complete, however long the interval', async () => {
    const script = [{ text: 'Let me look.', toolCalls: [{ name: 'look' }] }, 'It is there.'];
    const { engine, events } = await setUp(script, { textFlushInterval: NEVER_MS, tools: [toolThat('look', () => 1)] });
    await engine.runResponse('Where?');
    const order = events.filter(({ type }) => /^(text|tool|turn)_/.test(type)).map(({ text, type }) => text ?? type);
    expect(order).toEqual(['Let me look.', 'tool_start', 'tool_end', 'It is there.', 'turn_complete']);
  });

  test('is flushed when the interval passes, while the model is still silent', async () => {
    const heard = latch();
    const script = [{ text: ['early', ' late'], beforePiece: (index) => index === 1 && heard.opened }];
    const { engine, events } = await setUp(script, { textFlushInterval: 10 });
    engine.on('text_delta', heard.open);
    await engine.runResponse('Go');
    expect(deltas(events)).toEqual(['early', ' late']);
  });

  test('is reset, blocks and all, when a cut reply is retried', async () => {
    const heard = latch();
    const first = { text: ['# Dra', 'ft'], beforePiece: (index) => index === 1 && heard.opened, cut: true };
    const { engine, events } = await setUp([first, '- Final'], { responseMode: 'blocks' });
    engine.on('text_delta', heard.open);
    const result = await engine.runResponse('Go');
    expect(ofType(events, 'text_reset')).toHaveLength(1);
    expect([textOf(events), result.text]).toEqual(['- Final', '- Final']);
    expect(blocksOf(events)).toMatchObject([{ kind: 'list_item', text: 'Final' }]);
  });

  test('from a failed attempt is not flushed into the next', async () => {
    const { engine, events } = await setUp([{ text: 'Draft', cut: 'close' }, 'Final'], { textFlushInterval: NEVER_MS });
    await engine.runResponse('Go');
    expect(deltas(events)).toEqual(['Final']);
  });

  test.each([
    [{ textFlushInterval: -1 }, /textFlushInterval/],
    [{ responseMode: 'html' }, /responseMode/],
    [{ guardrailWindow: 0, sanitizeOutput: (text) => text }, /guardrailWindow/],
    [{ checkGuardrail: /banned/ }, /checkGuardrail/],
  ])('refuses the options %o', async (options, message) => {
    await expect(setUp([], options)).rejects.toMatchObject({
      code: 'invalid_option',
      message: expect.stringMatching(message),
    });
  });
});

describe('blocks mode', () => {
  const markdown =
    '# Plan\n\nFirst **this**.\n\n3. one\n   - two\n\n> Mind\n\n---\n```ts\nlet a;\n```\n| a |\n|:-|\n| b |';

  test.each([
    ['a character at a time', {}, {}],
    ['in batches', { textFlushInterval: 2 }, {}],
    ['behind a guardrail window', { sanitizeOutput: (text) => text, guardrailWindow: 8 }, {}],
    ['without streaming', {}, { streaming: false }],
  ])('gives the same blocks and text %s', async (_title, options, callOptions) => {
    const { engine, events } = await setUp([{ text: [...markdown] }], { responseMode: 'blocks', ...options });
    const result = await engine.runResponse('Plan', callOptions);
    expect([textOf(events), result.text]).toEqual([markdown, markdown]);
    expect(blocksOf(events)).toEqual([
      { kind: 'h1', depth: 0, text: 'Plan' },
      { kind: 'paragraph', depth: 0, text: 'First **this**.' },
      { kind: 'list_item', depth: 0, number: 3, text: 'one' },
      { kind: 'list_item', depth: 1, text: 'two' },
      { kind: 'quote', depth: 0, text: 'Mind' },
      { kind: 'rule', depth: 0, text: '' },
      { kind: 'code', depth: 0, language: 'ts', text: 'let a;' },
      { kind: 'table', depth: 0, align: ['left'], text: 'a\nb' },
    ]);
  });

  test('ends a block before a tool starts, and never uses an id twice', async () => {
    const script = [{ text: '```\nopen', toolCalls: [{ name: 'look' }] }, 'Second', 'Third'];
    const { engine, events } = await setUp(script, { responseMode: 'blocks', tools: [toolThat('look', () => 1)] });
    await engine.runResponse('One');
    await engine.runResponse('Two');
    const beforeTool = events.slice(
      0,
      events.findIndex((event) => event.type === 'thinking_step'),
    );
    expect(blocksOf(beforeTool)).toMatchObject([{ kind: 'code', text: 'open' }]);
    expect(new Set(ofType(events, 'block_start').map((event) => event.id)).size).toBe(3);
  });

  test('ends the open block when the call is cancelled', async () => {
    const { engine, events } = await setUp([{ text: ['## Half'], stall: true }], { responseMode: 'blocks' });
    const started = nextEvent(engine, 'block_delta');
    const running = engine.runResponse('Go');
    await started;
    await engine.cancel();
    expect((await running).status).toBe('cancelled');
    expect(blocksOf(events)).toMatchObject([{ kind: 'h2', text: 'Half' }]);
  });
});

describe('the thinking timeline', () => {
  const tools = [
    toolThat('works', () => 'fine'),
    toolThat('throws', () => Promise.reject(new Error('No'))),
    toolThat('hangs', () => new Promise(() => {}), { timeoutMs: 30 }),
    toolThat('barred', () => 'never'),
  ];
  const gate = ({ name }) => (name === 'barred' ? { deny: 'Not today' } : 'allow');

  test.each(['sequential', 'parallel'])('has a step and an ending for each %s call', async (toolExecution) => {
    const toolCalls = [...tools.map(({ name }) => name), 'missing'].map((name) => ({ name, id: name }));
    const { engine, events } = await setUp([{ toolCalls }, 'Done'], { tools, gate, toolExecution });
    await engine.runResponse('Go');

    const timeline = (id) => events.filter(({ type, callId }) => type.startsWith('thinking_') && callId === id);
    expect(timeline('works')).toMatchObject([{ label: 'works' }, { ok: true, durationMs: expect.any(Number) }]);
    expect(timeline('works')[1].reason).toBeUndefined();
    expect(timeline('throws')).toMatchObject([{ label: 'throws' }, { ok: false, reason: 'error' }]);
    expect(timeline('hangs')).toMatchObject([{ label: 'hangs' }, { ok: false, reason: 'timeout' }]);
    expect(timeline('hangs')[1].durationMs).toBeGreaterThan(20);
    expect(timeline('barred')).toMatchObject([{ label: 'barred' }, { ok: false, reason: 'denied' }]);
    expect(timeline('missing')).toMatchObject([{ label: 'missing' }, { ok: false, reason: 'unknown_tool' }]);
  });

  test('ends a step that is cancelled', async () => {
    const { engine, events } = await setUp([{ toolCalls: [{ name: 'waits' }] }], {
      tools: [toolThat('waits', () => new Promise(() => {}))],
    });
    const started = nextEvent(engine, 'tool_start');
    const running = engine.runResponse('Go');
    await started;
    await engine.cancel();
    await running;
    expect(ofType(events, 'thinking_done')).toMatchObject([{ ok: false, reason: 'cancelled' }]);
  });
});
