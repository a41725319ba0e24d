import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { ofType } from '../support/harness.js';
import { PROMPTS } from '../support/prompts.js';
import { quickTool } from '../support/scripts.js';
import { APIS, engineFor, MODES, ownServer, SERVERS, sharedServer } from './support/matrix.js';
import { AFTER_TOOLS, FILLER, LONG_FILLER, TEXT } from './support/replies.js';
import { modelAt, startLlama, startOllama } from './support/servers.js';

const WINDOW = 2_048;
const OK = { status: 'completed', outcome: { status: 'ok' } };
/** Text that takes this share of the window. */
const filling = (share, token = FILLER) => token.repeat(Math.round(WINDOW * share));
const refusals = (events) => ofType(events, 'usage').filter(({ error }) => error);
const ringReturning = (text) => ({
  tools: [quickTool('ring', () => text, { parameters: z.object({ bird: z.string() }) })],
});

async function talk(engine, streaming) {
  for (let turn = 0; turn < 7; turn++) {
    expect(await engine.runResponse(filling(0.2), { streaming })).toMatchObject({ ...OK, text: TEXT });
  }
}

describe.each(SERVERS)('$name', ({ name, launch }) => {
  const server = sharedServer(launch, { window: WINDOW });

  describe.each(MODES)('$api, $form', ({ api, streaming }) => {
    const setUp = (options?) => engineFor(modelAt(server, api), { tools: [], ...options });

    test('the window is discovered, so a long conversation is summarised before it overflows', async () => {
      const { engine, events } = await setUp();
      await talk(engine, streaming);
      expect(ofType(events, 'context_compacted')).not.toEqual([]);
      expect(refusals(events)).toEqual([]);
    });

    test('a request that overflows is summarised and sent again', async () => {
      // With too large a window given, only the server's answer can show the overflow.
      const { engine, events } = await engineFor({ ...modelAt(server, api), contextWindow: 30_000 }, { tools: [] });
      for (const _ of [1, 2]) expect(await engine.runResponse(filling(0.6), { streaming })).toMatchObject(OK);
      expect(refusals(events)).not.toEqual([]);
      expect(ofType(events, 'context_compacted')).not.toEqual([]);
    });

    test.each([
      ['a prompt just over the window', filling(1.02)],
      ['a prompt far over the window', filling(3)],
      ['a prompt with more tokens than its length suggests', '7'.repeat(WINDOW + 100)],
    ])('%s is no success', async (_, prompt) => {
      const { engine } = await setUp();
      const result = await engine.runResponse(prompt, { streaming });
      expect(result.status).toBe('context_limit');
      expect(result.reason).toMatch(name === 'Ollama' ? /Ollama cut the request.* 2048 tokens/ : /context size/);
    });

    test.each([
      ['a tool result over the window', PROMPTS.oneCall, 1.2],
      ['two tool results that are over it together', PROMPTS.twoCalls, 0.6],
    ])('%s: the model is shown less, and the result has it all', async (_, prompt, share) => {
      const { engine, events } = await setUp(ringReturning(filling(share)));
      const { status, reason, text, toolResults } = await engine.runResponse(prompt, { streaming });
      expect({ status, text }, reason).toEqual({ status: 'completed', text: AFTER_TOOLS });
      expect(ofType(events, 'context_compacted').at(-1).tokensAfter).toBeLessThan(WINDOW);
      expect(toolResults[0].result).toBe(filling(share));
    });

    test.each([
      ['as many tokens as estimated', filling(0.95)],
      ['fewer tokens than estimated', filling(0.95, LONG_FILLER)],
      ['more tokens than estimated', '7'.repeat(WINDOW - 100)],
    ])('a prompt that nearly fills the window, with %s, raises no alarm', async (_, prompt) => {
      const { engine } = await setUp();
      expect(await engine.runResponse(prompt, { streaming })).toMatchObject({ ...OK, text: TEXT });
    });

    test('a tool result that pushes the task out of the window is noticed', async () => {
      const model = { ...modelAt(server, api), contextWindow: 30_000 };
      const { engine, events } = await engineFor(model, ringReturning(filling(0.75)));
      await engine.runResponse(`${PROMPTS.oneCall} ${filling(0.22)}`, { streaming });
      expect(ofType(events, 'tool_end')).toHaveLength(1);
      expect(JSON.stringify(refusals(events))).toContain('context_overflow');
    });

    test('a tool result that nearly fills the window raises no alarm', async () => {
      const { engine } = await setUp(ringReturning(filling(0.75, LONG_FILLER)));
      expect(await engine.runResponse(PROMPTS.oneCall, { streaming })).toMatchObject({ ...OK, text: AFTER_TOOLS });
    });
  });
});

test.each([
  ['its settings', false],
  ['the Modelfile', true],
])('a cut is noticed in the first request to Ollama, when the window is from %s', async (_, inModelfile) => {
  const server = await ownServer(startOllama, { window: WINDOW, inModelfile });
  const { engine } = await engineFor(modelAt(server));
  expect(await engine.runResponse(filling(1.5))).toMatchObject({ status: 'context_limit' });
});

test.each(APIS)("eight children all complete though they overfill llama-server's shared pool: %s", async (api) => {
  const server = await ownServer(startLlama, { window: 8_192, slots: 8, sharedPool: true });
  const { engine } = await engineFor(modelAt(server, api));
  const children = await Promise.all(Array.from({ length: 8 }, () => engine.spawnChild()));
  const results = await Promise.all(children.map((child, n) => child.runTask(`${n} ${FILLER.repeat(3_000)}`)));
  expect(results).toMatchObject(Array(8).fill({ ...OK, text: TEXT }));
});
