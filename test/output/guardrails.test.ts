import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { tool } from 'rookery';
import { describe, expect, test } from 'vitest';
import { latch, ofType, setUp, tempDir } from '../support/harness.js';
import { blocksOf, cut, textOf } from './support.js';

const sanitizeOutput = (text) => text.replace(/\[THINK\].*?\[\/THINK\]/gs, '');
const checkGuardrail = (text) => ({ safe: !text.includes('§ launch code §'), label: 'secrets' });
const PADDING = 'Plain words. '.repeat(10);

/** Has a guarded child say `reply` through each run method, and gathers all that anyone could have seen of it. */
async function witness(reply, options) {
  const dir = tempDir();
  const seen = [];
  const keep = (value) => void seen.push(value);
  const script = () => ({ text: cut(reply, [3, 1, 7]), reasoning: '§§ launch code §§' });
  const parent = { broadcast: keep, responseMode: 'blocks' };
  const { server, runtime, engine, events, logs } = await setUp(script, parent, { ledger: join(dir, 'ledger.db') });
  const child = await engine.spawnChild({ sharedConversation: true, ...options });
  child.on('event', keep);

  const stream = child.stream('Stream');
  for await (const chunk of stream) keep(chunk);
  const results = [
    await stream.result,
    await child.runResponse('Respond', { onChunk: keep }),
    await child.runResponse('At once', { streaming: false }),
    await child.runTask('Task', { onMessage: keep, onCompletion: keep }),
    await child.turn([], 'Turn', { sink: keep }),
  ];
  seen.push(
    results,
    events,
    logs,
    await child.messages(),
    await engine.messages(),
    server.requests.map(({ body }) => body),
  );
  const files = () => readdirSync(dir).map((name) => readFileSync(join(dir, name), 'utf8'));
  // The write-ahead log keeps even what was overwritten, but only until the close.
  const whileOpen = files();
  await runtime.close();
  return { results, events, seen: JSON.stringify(seen), stored: [...whileOpen, ...files()].join('') };
}

describe('text that a guardrail stops, split across chunks', () => {
  test.each([
    ['of any length, by default', 400, {}],
    ['that fits in the window', 10, { guardrailWindow: 40 }],
  ])('reaches no one and no file when it is a span %s', async (_title, length, options) => {
    const reply = `${PADDING}[THINK]${'§'.repeat(length)}[/THINK]${PADDING}`;
    const { results, events, seen, stored } = await witness(reply, { sanitizeOutput, ...options });
    for (const result of results) expect(result).toMatchObject({ status: 'completed', text: PADDING + PADDING });
    expect(textOf(events)).toBe(PADDING.repeat(2 * results.length));
    expect(ofType(events, 'reasoning_delta')).toEqual([]);
    expect(seen).not.toMatch(/§|THINK/);
    expect(stored).toContain(PADDING + PADDING);
    expect(stored).not.toMatch(/§§|THINK/);
  });

  test.each([
    ['by default', {}],
    ['behind a window', { guardrailWindow: 40 }],
  ])('reaches no one and no file when it is a banned phrase, %s', async (_title, options) => {
    const { results, events, seen, stored } = await witness(`${PADDING}§ launch code §${PADDING}`, {
      checkGuardrail,
      ...options,
    });
    for (const result of results) expect(result).toMatchObject({ status: 'guardrail_blocked', text: '' });
    expect(ofType(events, 'guardrail_triggered').map((event) => event.label)).toEqual(results.map(() => 'secrets'));
    expect(ofType(events, 'reasoning_delta')).toEqual([]);
    expect(seen).not.toContain('§');
    expect(stored).toContain('secrets');
    expect(stored).not.toMatch(/launch code|Plain words/);
  });

  test.each([
    ['is cut off', { cut: 'close' }, { retry: { attempts: 1 } }, 'failed'],
    ['times out', { stall: true }, { retry: { attempts: 1 }, timeouts: { stepMs: 300 } }, 'step_timeout'],
  ])('stays unseen when the reply %s before the span closes', async (_title, ending, options, status) => {
    const { engine, events } = await setUp([{ text: '[THINK]§ § §', ...ending }], { sanitizeOutput, ...options });
    expect((await engine.runResponse('Go')).status).toBe(status);
    expect(JSON.stringify([events, await engine.messages()])).not.toContain('§');
  });

  test("is stopped in a child by its parent's guardrails", async () => {
    const { engine } = await setUp(['[THINK]§[/THINK]Hello'], { sanitizeOutput });
    const child = await engine.spawnChild();
    expect((await child.runResponse('Go')).text).toBe('Hello');
  });
});

describe('a blocked reply', () => {
  test('runs none of its tools, is paid for, and leaves the engine ready', async () => {
    const ran = [];
    const tools = [tool({ name: 'act', description: 'Acts', execute: () => ran.push('act') })];
    const blocked = {
      text: '§ launch code §',
      toolCalls: [{ name: 'act' }],
      usage: { inputTokens: 9, outputTokens: 4 },
    };
    const { engine, server } = await setUp([blocked, 'Fine'], { checkGuardrail, tools });
    expect(await engine.runResponse('Go')).toMatchObject({ status: 'guardrail_blocked', usage: { outputTokens: 4 } });
    expect(await engine.runResponse('Again')).toMatchObject({ status: 'completed', text: 'Fine' });
    expect(ran).toEqual([]);
    server.assertDone();
  });

  test('is judged after it is sanitised', async () => {
    const script = ['[THINK]§ launch code §[/THINK]Fine', '§ launch[THINK][/THINK] code §'];
    const { engine } = await setUp(script, { sanitizeOutput, checkGuardrail });
    expect((await engine.runResponse('Go')).status).toBe('completed');
    expect((await engine.runResponse('Go')).status).toBe('guardrail_blocked');
  });

  test.each([
    ['a check throws', { checkGuardrail: (text) => JSON.parse(text) }],
    ['a check rejects', { checkGuardrail: (text) => Promise.reject(new Error(text)) }],
    ['a check returns true', { checkGuardrail: () => true }],
    ['a check returns a string for safe', { checkGuardrail: () => ({ safe: 'false' }) }],
    ['a sanitiser throws', { sanitizeOutput: (text) => JSON.parse(text) }],
    ['a sanitiser returns nothing', { sanitizeOutput: () => {} }],
    ['a check throws behind a window', { checkGuardrail: (text) => JSON.parse(text), guardrailWindow: 2 }],
  ])('is what comes when %s, and the log does not quote it', async (_title, options) => {
    const { engine, events, logs } = await setUp(['§ § § §'], options, { threads: 0 });
    expect((await engine.runResponse('Go')).status).toBe('guardrail_blocked');
    expect(ofType(events, 'guardrail_triggered')).toMatchObject([{ label: 'guardrail_error' }]);
    expect(logs.find(({ level }) => level === 'error').err.message).toContain(Object.keys(options)[0]);
    expect(inspect([events, logs], { depth: null })).not.toContain('§');
  });

  test('can be cancelled while a check hangs', async () => {
    const asked = latch();
    const { engine, events } = await setUp(['§'], { checkGuardrail: () => new Promise(() => asked.open()) });
    const running = engine.runResponse('Go');
    await asked.opened;
    await engine.cancel();
    expect((await running).status).toBe('cancelled');
    expect(JSON.stringify(events)).not.toContain('§');
  });
});

describe('with guardrailWindow', () => {
  /** Sends `rest` only once some of `start` has been shown. */
  async function setUpLive(start, rest, options, ending = {}) {
    const heard = latch();
    const reply = { text: [start, ...rest], beforePiece: (index) => index === 1 && heard.opened, ...ending };
    const made = await setUp([reply], { guardrailWindow: 20, responseMode: 'blocks', ...options });
    made.engine.on('text_delta', heard.open);
    return made;
  }

  test('text is live, a window behind the model', async () => {
    const { engine, events } = await setUpLive(PADDING, ['The end.'], { sanitizeOutput });
    expect((await engine.runResponse('Go')).text).toBe(`${PADDING}The end.`);
    expect(ofType(events, 'text_delta')[0].text).toBe(PADDING.slice(0, -20));
  });

  test('an unsafe verdict ends a reply that would never end, and resets what was shown', async () => {
    const rest = ['§ launch code §', ...Array(5000).fill(PADDING)];
    const { engine, events } = await setUpLive(PADDING, rest, { checkGuardrail }, { pieceMs: 5, stall: true });
    const stream = engine.stream('Go');
    for await (const chunk of stream) expect(chunk).not.toContain('§');
    expect((await stream.result).status).toBe('guardrail_blocked');
    expect([textOf(events), blocksOf(events)]).toEqual(['', []]);
  });

  test('a span longer than the window is shown, then reset, and never stored', async () => {
    const { engine, events } = await setUpLive(`[THINK]${PADDING}`, ['[/THINK]# Hi'], { sanitizeOutput });
    const result = await engine.runResponse('Go');
    expect(ofType(events, 'text_reset')).toHaveLength(1);
    expect([textOf(events), result.text, result.messages.at(-1).content]).toEqual(['# Hi', '# Hi', '# Hi']);
    expect(blocksOf(events)).toMatchObject([{ kind: 'h1', text: 'Hi' }]);
  });

  test('a reader, which cannot take text back, fails on such a span', async () => {
    const { engine, events } = await setUpLive(`[THINK]${PADDING}`, ['[/THINK]Hi'], { sanitizeOutput });
    const chunks = [];
    const result = await engine.runResponse('Go', { onChunk: (chunk) => chunks.push(chunk) });
    expect(result.status).toBe('failed');
    expect(chunks.join('')).not.toContain('Hi');
    expect(textOf(events)).not.toContain('THINK');
  });
});

test("a child's guardrails apply as well as its parent's", async () => {
  const refusing = (word) => (text) => ({ safe: !text.includes(word), label: word });
  const parent = { checkGuardrail: refusing('red'), sanitizeOutput: (text) => text.replace('one', '1') };
  const { engine } = await setUp(({ prompt }) => prompt, parent, { threads: 0 });
  const own = { checkGuardrail: refusing('blue'), sanitizeOutput: (text) => text.replace('two', '2') };
  const results = [];
  for (const reply of ['red', 'blue', 'one two']) results.push(await (await engine.spawnChild(own)).runResponse(reply));
  expect(results).toMatchObject([
    { status: 'guardrail_blocked', reason: expect.stringContaining('red') },
    { status: 'guardrail_blocked', reason: expect.stringContaining('blue') },
    { status: 'completed', text: '1 2' },
  ]);
});
