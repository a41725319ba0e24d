// Chat Completions, as OpenAI and the many servers like it speak it.
import { type Protocol, UNKNOWN_FIELD } from '../protocol.js';
import { openAIRequest } from '../sdk.js';
import { ChatDecoder } from './decode.js';
import { encode } from './encode.js';

export const chat: Protocol = {
  address: (model) => openAIRequest(model, '/chat/completions'),
  dialectOf({ name, baseURL }) {
    const { hostname } = new URL(baseURL);
    return {
      // Elsewhere `max_tokens` is tried first: a server that dislikes it says so, while Ollama ignores the other name.
      maxCompletionTokens: hostname.endsWith('api.openai.com'),
      reasoningContent: hostname.endsWith('deepseek.com') || /^deepseek-(chat|reasoner|v\d)/.test(name) || undefined,
      mistral: hostname.endsWith('mistral.ai') || /(mi|magi|mini|code|dev)stral|[mp]ixtral/i.test(name),
      signedCalls: hostname.endsWith('googleapis.com') && name.includes('gemini'),
    };
  },
  remedies: [
    { says: [/max_tokens/, /max_completion_tokens/, UNKNOWN_FIELD], change: { maxCompletionTokens: true } },
    { says: [/stream_options|include_usage/], change: { noStreamOptions: true } },
    { says: [/reasoning_content/, UNKNOWN_FIELD], change: { reasoningContent: false } },
    { says: [/reasoning_content/, /missing|must be passed|required/i], change: { reasoningContent: true } },
    { says: [/role .user. after role .tool|expected last role|length of 9/i], change: { mistral: true } },
    { says: [/thought.signature/i, /missing/i], change: { signedCalls: true } },
    { says: [/signature/i, /invalid|corrupt/i], change: { staleReasoning: true } },
  ],
  encode,
  decoder: (draft) => new ChatDecoder(draft),
};
