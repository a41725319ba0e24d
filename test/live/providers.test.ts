import { tool } from 'rookery';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { start } from '../support/harness.js';
import { PROMPTS } from '../support/prompts.js';
import { configuredModels } from './providers.js';

/** For each test. It is in tokens so that it also holds for a model with no known price. */
const BUDGET = { tokens: 20_000 };
const OK = { status: 'completed', outcome: { status: 'ok' } };

for (const { provider, model } of configuredModels()) {
  describe(`${provider}: ${model.name}, ${model.api}`, () => {
    async function spawn(options = {}) {
      const { runtime } = await start({ threads: 1 });
      return runtime.spawn({ model: { ...model, maxOutputTokens: 2_048 }, budget: BUDGET, maxRounds: 4, ...options });
    }

    function ringTool() {
      const ringed = [];
      const execute = ({ bird }) => {
        ringed.push(bird);
        return `${bird} has a ring.`;
      };
      const parameters = z.object({ bird: z.string() });
      return { ringed, tools: [tool({ name: 'ring', description: 'Puts a ring on a bird', parameters, execute })] };
    }

    describe.each([
      ['streamed', true],
      ['whole', false],
    ])('%s', (_, streaming) => {
      test('text, with usage that the provider counted', async () => {
        const result = await (await spawn()).runResponse(PROMPTS.text, { streaming });
        expect(result, result.reason).toMatchObject({ ...OK, text: expect.stringMatching(/rooks roost in elms/i) });
        expect(result.usage.estimated).toBeFalsy();
        expect(Math.min(result.usage.inputTokens, result.usage.outputTokens)).toBeGreaterThan(0);
      });

      test('two tool calls each run once', async () => {
        const { ringed, tools } = ringTool();
        const result = await (await spawn({ tools })).runResponse(PROMPTS.twoCalls, { streaming });
        expect(result, result.reason).toMatchObject(OK);
        expect(ringed.toSorted()).toEqual(['Bran', 'Cora']);
      });
    });

    test('structured output', async () => {
      const output = z.object({ count: z.number(), tree: z.string() });
      const result = await (await spawn()).runTask(PROMPTS.json, { output });
      expect(result, result.reason).toMatchObject({ ...OK, output: { count: 12, tree: 'elm' } });
    });

    test('a worker that was delegated to uses its tool', async () => {
      const { ringed, tools } = ringTool();
      const lead = await spawn({ subAgents: { worker: { description: 'Puts rings on birds', tools } } });
      const result = await lead.runTask(PROMPTS.delegate);
      expect(result, result.reason).toMatchObject(OK);
      expect(ringed).toEqual(['Ada']);
    });

    test('a budget pauses a task, which goes on after a raise', async () => {
      const engine = await spawn({ budget: { tokens: 10 } });
      expect(await engine.runTask(PROMPTS.text)).toMatchObject({ status: 'budget_exceeded' });
      await engine.setBudget(BUDGET);
      expect(await engine.resume()).toMatchObject(OK);
    });
  });
}
