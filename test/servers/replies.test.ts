import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { ofType } from '../support/harness.js';
import { PROMPTS } from '../support/prompts.js';
import { engineFor, MODES, SERVERS, sharedServer } from './support/matrix.js';
import { AFTER_TOOLS, CAWS, TEXT } from './support/replies.js';
import { modelAt } from './support/servers.js';

const joined = (events, type) =>
  ofType(events, type)
    .map(({ text }) => text)
    .join('');
const OK = { status: 'completed', outcome: { status: 'ok' } };

describe.each(SERVERS)('$name', ({ launch }) => {
  const server = sharedServer(launch, { slots: 2 });

  describe.each(MODES)('$api, $form', ({ api, streaming }) => {
    const setUp = (options?) => engineFor(modelAt(server, api), options);

    test('text, with the same counts whether or not the server has the prompt cached', async () => {
      const counts = [];
      for (const _ of [1, 2]) {
        const { engine, events } = await setUp();
        const result = await engine.runResponse(PROMPTS.text, { streaming });
        expect(result).toMatchObject({ ...OK, text: TEXT, rounds: 1 });
        expect(joined(events, 'text_delta')).toBe(TEXT);
        expect(result.usage.estimated).toBeFalsy();
        // Four tokens, and the one that ends the turn if the server counts it.
        expect([4, 5]).toContain(result.usage.outputTokens);
        counts.push(result.usage.inputTokens);
      }
      expect(counts[0]).toBeGreaterThan(PROMPTS.text.length);
      expect(counts[1]).toBe(counts[0]);
    });

    test('reasoning stays apart from the text, and the server takes it back', async () => {
      const { engine, events } = await setUp();
      const result = await engine.runResponse(PROMPTS.reasoning, { streaming });
      expect(result).toMatchObject({ ...OK, text: 'Seven are left.' });
      expect(result.messages.at(-1).reasoning.trim()).toBe('Nine less two.');
      expect(joined(events, 'reasoning_delta').trim()).toBe('Nine less two.');
      expect(await engine.runResponse(PROMPTS.text, { streaming })).toMatchObject({ ...OK, text: TEXT });
    });

    test.each([
      ['one tool call runs once', PROMPTS.oneCall, ['Ada']],
      ['several tool calls each run once', PROMPTS.twoCalls, ['Bran', 'Cora']],
    ])('%s', async (_, prompt, birds) => {
      const { engine, ringed } = await setUp();
      const result = await engine.runResponse(prompt, { streaming });
      expect(result).toMatchObject({ ...OK, text: AFTER_TOOLS, rounds: 2 });
      expect(ringed).toEqual(birds);
      expect(new Set(result.toolResults.map(({ callId }) => callId)).size).toBe(birds.length);
    });

    test('a tree of five workers completes on two slots', async () => {
      const { engine, ringed } = await setUp({ subAgents: { worker: { description: 'Rings', inheritTools: true } } });
      const result = await engine.runResponse(PROMPTS.wide, { streaming });
      expect(result).toMatchObject({ ...OK, text: AFTER_TOOLS });
      expect(result.toolResults).toMatchObject(Array(5).fill({ result: { status: 'completed', report: AFTER_TOOLS } }));
      expect(ringed).toEqual(Array(5).fill('Ada'));
    });

    test.each(['beside tools', 'in strict mode'])('structured output %s', async (how) => {
      const { engine } = await setUp(how === 'in strict mode' ? { tools: [] } : {});
      const output = z.object({ count: z.number(), tree: z.string() });
      const result = await engine.runResponse(PROMPTS.json, { output, streaming });
      expect(result).toMatchObject({ ...OK, rounds: 1, output: { count: 12, tree: 'elm' } });
    });

    test('a reply that the output limit cuts is degraded', async () => {
      const { engine } = await engineFor({ ...modelAt(server, api), maxOutputTokens: 20 });
      const result = await engine.runResponse(PROMPTS.endless, { streaming });
      expect(result.text.trim()).toBe(CAWS.join('').repeat(10).trim());
      expect(result.outcome).toMatchObject({ status: 'degraded', reason: expect.stringMatching(/^stop_reason:/) });
    });

    test('a reply that is stuck on one token is no plain success', async () => {
      const model = { ...modelAt(server, api), maxOutputTokens: 100 };
      const { engine } = await engineFor(model, { retry: { attempts: 1 } });
      const result = await engine.runResponse(PROMPTS.stuck, { streaming });
      expect(result.outcome.status).toBe('degraded');
    });

    test('a budget pauses between rounds, and the task goes on after a raise', async () => {
      // Only output costs, a cent for each token. The first reply's limit of 20 takes all there is.
      const pricingMap = { tiny: { inputPerM: 0, outputPerM: 10_000 } };
      const model = { ...modelAt(server, api), maxOutputTokens: 20 };
      const { engine, ringed } = await engineFor(model, { pricingMap, budget: { usd: 0.205 } });
      const paused = await engine.runResponse(PROMPTS.oneCall, { streaming });
      expect(paused).toMatchObject({ status: 'budget_exceeded', rounds: 1 });

      await engine.setBudget({ usd: 1 });
      expect(await engine.resume()).toMatchObject({ ...OK, text: AFTER_TOOLS });
      expect(ringed).toEqual(['Ada']);
      const { costUsd, outputTokens } = await engine.usage();
      expect(costUsd).toBeCloseTo(outputTokens / 100, 6);
    });

    test('a budget stops a model that would write without end', async () => {
      const pricingMap = { tiny: { inputPerM: 0, outputPerM: 10_000 } };
      const { engine } = await setUp({ pricingMap, budget: { usd: 3 } });
      expect(await engine.runResponse(PROMPTS.endless, { streaming })).toMatchObject({ status: 'budget_exceeded' });
      const { costUsd } = await engine.usage();
      expect(costUsd).toBeGreaterThan(2.5);
      expect(costUsd).toBeLessThanOrEqual(3);
    });
  });
});
