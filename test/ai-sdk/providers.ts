// The AI SDK's real provider packages, each with the replies of a loopback server in its API.
import { createAnthropic } from '@ai-sdk/anthropic';
import { createGoogle } from '@ai-sdk/google';
import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import { createOpenAICompatible as createV3 } from '@ai-sdk/openai-compatible-v3';
import { chunk, DONE, data, EVENTS, spawn } from '../models/streams.js';
import { serve } from '../support/harness.js';

const apiKey = 'sk-scripted-0123456789';

function chatEvents(reply) {
  const usage = { prompt_tokens: 700, completion_tokens: 9, total_tokens: 709 };
  return [...EVENTS.chat(reply).slice(0, -1), chunk({}, null, { usage }), DONE];
}

/** The shared builder leaves out fields that only the provider package insists on. */
function anthropicEvents(reply) {
  return EVENTS.anthropic(reply).flatMap((event) => {
    if (event.includes('"type":"thinking"')) return event.replace('"signature":"sig"', '"thinking":""');
    if (!event.includes('thinking_delta')) return event;
    return [
      event,
      data({ type: 'content_block_delta', index: 0, delta: { type: 'signature_delta', signature: 'sig' } }),
    ];
  });
}

function googleEvents({ reasoning = '', text = '', calls = [], stop = 'STOP' }) {
  const parts = [
    reasoning && { text: reasoning, thought: true },
    text && { text },
    ...calls.map(({ name, arguments: args }) => ({
      functionCall: { name, args: JSON.parse(args) },
      thoughtSignature: 'sig',
    })),
  ].filter(Boolean);
  const usageMetadata = { promptTokenCount: 700, candidatesTokenCount: 5, thoughtsTokenCount: 4, totalTokenCount: 709 };
  return [
    ...parts.map((part) => data({ candidates: [{ content: { role: 'model', parts: [part] } }] })),
    data({ candidates: [{ content: { role: 'model', parts: [] }, finishReason: stop }], usageMetadata }),
  ];
}

const compatible = (create) => ({
  model: (baseURL) =>
    create({ name: 'openai', baseURL, apiKey, includeUsage: true, supportsStructuredOutputs: true })('gpt-4o'),
  events: chatEvents,
  limitIn: (body) => body.max_tokens,
});

/** Each reply uses 700 input tokens and 9 output tokens. */
export const PROVIDERS = {
  compatible: compatible(createOpenAICompatible),
  'compatible, v3': compatible(createV3),
  anthropic: {
    model: (baseURL) => createAnthropic({ baseURL, apiKey })('claude-sonnet-4-5'),
    events: anthropicEvents,
    limitIn: (body) => body.max_tokens,
  },
  google: {
    model: (baseURL) => createGoogle({ baseURL, apiKey })('gemini-2.5-flash'),
    events: googleEvents,
    limitIn: (body) => body.generationConfig.maxOutputTokens,
  },
};

/** A reply that is a string, or has `reasoning`, `text` or `calls`, is written in the provider's API. */
export async function serverFor(name, replies) {
  const { events, model } = PROVIDERS[name];
  const written = (reply) =>
    reply.raw || reply.error ? reply : { raw: events(typeof reply === 'string' ? { text: reply } : reply) };
  const server = await serve(replies.map(written));
  return { server, model: model(server.url), bodies: () => server.requests.map(({ body }) => body) };
}

export async function connectTo(name, replies, { wrap = (model) => model, ...options } = {}) {
  const served = await serverFor(name, replies);
  return { ...served, ...(await spawn(wrap(served.model), options)) };
}
