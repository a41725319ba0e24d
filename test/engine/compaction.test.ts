import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ofType, serve, start, tempDir } from '../support/harness.js';
import { calls, quickTool } from '../support/scripts.js';

const page = quickTool('page', ({ n }) => `page ${n} ${'x'.repeat(600)}`);
const isSummary = ({ system }) => system.startsWith('Summarise');

/** Reads pages up to `last`, going by the latest result, and so needing nothing that a summary may lose. */
const reader = (last) => (request) => {
  if (isSummary(request)) return 'Pages were read.';
  const n = Number(/^page (\d+)/.exec(request.last.content)?.[1] ?? 0) + 1;
  return n > last ? 'all read' : calls(['page', { n }]);
};

async function setUpReader(last, { told, ledger = ':memory:', ...options }) {
  const server = await serve(reader(last), { contextWindow: 3_000 });
  const { runtime } = await start({ ledger });
  const events = [];
  const model = { ...server.model, contextWindow: told ? 3_000 : undefined };
  const settings = { id: 'lead', model, tools: [page], systemPrompt: 'Read.', maxRounds: 0, ...options };
  const engine = await runtime.spawn({ ...settings, broadcast: (event) => events.push(event) });
  return { server, runtime, engine, events, settings };
}

test.each([
  ['is told the window', true],
  ['learns of it from overflow errors', false],
])('a 500-round task completes in a small context window when the engine %s', { timeout: 180_000 }, async (_, told) => {
  const { server, engine, events } = await setUpReader(499, { told });
  const result = await engine.runTask('read the book');
  expect(result).toMatchObject({ status: 'completed', rounds: 500, text: 'all read' });
  expect(server.rejected.filter(({ reason }) => told || !/context/i.test(reason))).toEqual([]);

  const asks = server.requests.filter((request) => !isSummary(request));
  for (const { system, messages } of asks) expect([system, messages[1].content]).toEqual(['Read.', 'read the book']);
  const compactions = ofType(events, 'context_compacted');
  const prefixBreaks = asks.filter(
    ({ messages }, n) =>
      n > 0 && !JSON.stringify(messages).startsWith(JSON.stringify(asks[n - 1].messages).slice(0, -1)),
  );
  expect(prefixBreaks.length).toBeGreaterThan(10);
  expect(prefixBreaks.length).toBeLessThanOrEqual(compactions.length);
  expect(compactions.length).toBeLessThan(100);
  expect(await engine.messages()).toHaveLength(1_000);
  expect(result.usage).toMatchObject({ outputTokens: (await engine.usage()).outputTokens });
});

test('a summary outlives the process', async () => {
  const ledger = join(tempDir(), 'ledger.db');
  const { server, runtime, engine, settings } = await setUpReader(26, { told: true, ledger });
  await engine.runTask('read the book');
  await runtime.close();
  const before = server.requests.at(-1).messages;

  await (await (await start({ ledger })).runtime.spawn(settings)).runSingleTurn('once more');
  expect(server.requests.at(-1).messages.slice(1, -2)).toEqual(before.slice(2));
});

test('a summary is held back by the budget like any other call', async () => {
  const { server, engine } = await setUpReader(1, { told: true, budget: { tokens: 100 } });
  const history = Array.from({ length: 20 }, (_, n) => ({
    role: n % 2 ? 'assistant' : 'user',
    content: 'y'.repeat(800),
  }));
  expect((await engine.turn(history, 'go')).status).toBe('budget_exceeded');
  expect(server.requests).toEqual([]);
  await engine.setBudget({ tokens: 1e6 });
  expect((await engine.resume()).status).toBe('completed');
  expect(isSummary(server.requests[0])).toBe(true);
});

test('a prompt that can never fit ends as context_limit', async () => {
  const { engine } = await setUpReader(1, { told: false });
  expect((await engine.runTask('z'.repeat(20_000))).status).toBe('context_limit');
});

test("a summary leaves the system message of a turn's history in place", async () => {
  const { server, engine } = await setUpReader(20, { told: true });
  await engine.turn([{ role: 'system', content: 'Never guess.' }], 'read the book');
  expect([server.requests.some(isSummary), server.requests.at(-1).system]).toEqual([true, 'Read.\n\nNever guess.']);
});
