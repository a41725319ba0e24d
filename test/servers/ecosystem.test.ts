import { createAnthropic } from '@ai-sdk/anthropic';
import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import { content } from 'rookery';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { PDF } from '../support/files.js';
import { PROMPTS } from '../support/prompts.js';
import { quickTool } from '../support/scripts.js';
import { APIS, engineFor, SERVERS, sharedServer } from './support/matrix.js';
import { AFTER_TOOLS } from './support/replies.js';
import { modelAt } from './support/servers.js';

/** One grey pixel. */
const PIXEL = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNoAAAAggCBd81ytgAAAABJRU5ErkJggg==';

describe.each(SERVERS)('$name', ({ launch }) => {
  const server = sharedServer(launch);

  test.each([
    [
      'OpenAI-compatible',
      ({ baseURL, name }) => createOpenAICompatible({ name: 'local', baseURL, includeUsage: true })(name),
    ],
    ['Anthropic', ({ baseURL, name }) => createAnthropic({ baseURL, apiKey: 'none' })(name)],
  ])("the AI SDK's %s provider calls a tool and is metered", async (_, modelOf) => {
    const { engine, ringed } = await engineFor(modelOf(modelAt(server, 'chat')));
    const { text, usage } = await engine.runTask(PROMPTS.oneCall);
    expect([text, ringed, usage.estimated]).toEqual([AFTER_TOOLS, ['Ada'], undefined]);
  });

  describe.each(APIS)('a model that reads only text, by the %s API', (api) => {
    test('refuses a PDF in clear words, and the conversation goes on', async () => {
      const { engine } = await engineFor(modelAt(server, api), { retry: { attempts: 1 } });
      const refused = await engine.runTask(PROMPTS.json, { files: [{ data: PDF, name: 'birds.pdf' }] });
      expect(refused.reason).toContain('cannot take the file birds.pdf');
      expect((await engine.runTask(PROMPTS.oneCall)).text).toBe(AFTER_TOOLS);
    });

    test('finishes a task in which a tool returns an image', async () => {
      const picture = content([
        { type: 'text', text: 'Ringed.' },
        { type: 'image', data: PIXEL },
      ]);
      const ring = quickTool('ring', () => picture, { parameters: z.object({ bird: z.string() }) });
      const { engine } = await engineFor(modelAt(server, api), { tools: [ring], retry: { attempts: 1 } });
      expect(await engine.runTask(PROMPTS.oneCall)).toMatchObject({ status: 'completed', text: AFTER_TOOLS });
    });
  });
});
