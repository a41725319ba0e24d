// The AI SDK's own models and tools fit with no cast.
import { anthropic } from '@ai-sdk/anthropic';
import { google } from '@ai-sdk/google';
import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import { createOpenAICompatible as createOlder } from '@ai-sdk/openai-compatible-v3';
import type { LanguageModelV2 } from '@ai-sdk/provider';
import { tool as aiTool, dynamicTool, jsonSchema, type ToolSet, wrapLanguageModel } from 'ai';
import { content, type Engine, type Runtime, tool } from 'rookery';
import { z } from 'zod';
import { typeOf } from './exactly.js';

declare const runtime: Runtime;
declare const toolSet: ToolSet;
declare const tooOld: LanguageModelV2;

const server = { name: 'local', baseURL: 'http://127.0.0.1:8080/v1' };
const claude = anthropic('claude-sonnet-5');
const gemini = google('gemini-2.5-flash');
const compatible = createOpenAICompatible(server)('model');
const older = createOlder(server)('model');
const wrapped = wrapLanguageModel({ model: claude, middleware: [] });

for (const model of [claude, gemini, compatible, older, wrapped]) {
  await runtime.spawn({ model, fallback: [model, 'gpt-4o', { name: 'gpt-4o' }, { languageModel: model }] });
  await runtime.spawn({ model: { languageModel: model, maxOutputTokens: 1000, params: { temperature: 0 } } });
}
// @ts-expect-error a provider is not a model
await runtime.spawn({ model: anthropic });
// @ts-expect-error an embedding model
await runtime.spawn({ model: google.embedding('gemini-embedding-001') });
// @ts-expect-error an image model
await runtime.spawn({ fallback: [createOpenAICompatible(server).imageModel('model')] });
// @ts-expect-error its specification is too old
await runtime.spawn({ model: tooOld });
// @ts-expect-error a name is not a language model
await runtime.spawn({ model: { languageModel: 'claude-sonnet-5' } });
// @ts-expect-error call settings go in `params`
await runtime.spawn({ model: { languageModel: claude, temperature: 0 } });
// @ts-expect-error the key belongs to the provider
await runtime.spawn({ model: { languageModel: claude, apiKey: 'key' } });
// @ts-expect-error `fallback` is a list
await runtime.spawn({ fallback: gemini });

const inputSchema = z.object({ city: z.string() });
const weather = aiTool({ description: '', inputSchema, needsApproval: true, execute: async ({ city }) => city });
const chart = tool({
  name: 'chart',
  description: '',
  execute: () =>
    content([
      { type: 'text', text: '' },
      { type: 'image', data: new Uint8Array() },
      { type: 'file', data: '', name: 'a.pdf' },
    ]),
});

const engine = await runtime.spawn({
  model: claude,
  toolChoice: { name: 'weather' },
  tools: {
    weather,
    chart,
    patient: { ...weather, timeoutMs: 1000, replay: 'safe' },
    inline: aiTool({ inputSchema, execute: ({ city }) => typeOf(city).is<string>(true) }),
    noExecute: aiTool({ inputSchema, outputSchema: z.string() }),
    dynamic: dynamicTool({ inputSchema, execute: async (input) => input }),
    json: aiTool({ inputSchema: jsonSchema<{ n: number }>({ type: 'object' }), execute: ({ n }) => n + 1 }),
    withContext: aiTool({
      inputSchema,
      contextSchema: z.object({ id: z.string() }),
      execute: (_input, { context }) => typeOf(context.id).is<string>(true),
    }),
    web_search: anthropic.tools.webSearch_20250305({ maxUses: 1 }),
    bash: anthropic.tools.bash_20250124({ execute: async ({ command }) => command }),
    google_search: google.tools.googleSearch({}),
  },
  handoffs: { billing: { description: '', model: gemini, tools: toolSet, toolChoice: 'required' } },
  subAgents: { research: { description: '', model: older, tools: async () => ({ ...toolSet, weather }) } },
});
typeOf(engine).is<Engine<unknown>>(true);
await runtime.spawn<{ id: string }>({
  tools: { weather, chart },
  handoffs: { all: { description: '', tools: toolSet } },
});
// @ts-expect-error in a list it would have no name
await runtime.spawn({ tools: [weather] });
// @ts-expect-error one tool is not a set of them
await runtime.spawn({ tools: weather });
// @ts-expect-error the provider's function has not been called
await runtime.spawn({ tools: { web_search: anthropic.tools.webSearch_20250305 } });
// @ts-expect-error a schema is not a tool
await runtime.spawn({ tools: { weather: inputSchema } });
// @ts-expect-error a handoff needs a description
await runtime.spawn({ handoffs: { billing: { model: gemini } } });
// @ts-expect-error the AI SDK's spelling
await runtime.spawn({ toolChoice: { type: 'tool', toolName: 'weather' } });

await engine.runTask('', { toolChoice: 'none', files: ['a.pdf', new URL('file:///a.txt'), { data: Buffer.from('') }] });
// @ts-expect-error bytes go in `data`
await engine.runTask('', { files: [new Uint8Array()] });
// @ts-expect-error there is no such part
content([{ type: 'audio', data: '' }]);
