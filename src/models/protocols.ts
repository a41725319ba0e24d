// The three model APIs.
import type { Model } from '../core/model.js';
import { AnthropicDecoder } from './anthropic/decode.js';
import { encode as encodeAnthropic } from './anthropic/encode.js';
import { ChatDecoder } from './chat/decode.js';
import { encode as encodeChat } from './chat/encode.js';
import type { Protocol } from './protocol.js';
import { ResponsesDecoder } from './responses/decode.js';
import { encode as encodeResponses } from './responses/encode.js';
import { anthropicRequest, openAIRequest } from './sdk.js';

export const PROTOCOLS: Record<Model['api'], Protocol> = {
  chat: {
    path: '/chat/completions',
    address: openAIRequest,
    encode: encodeChat,
    decoder: (draft) => new ChatDecoder(draft),
  },
  responses: {
    path: '/responses',
    address: openAIRequest,
    encode: encodeResponses,
    decoder: (draft) => new ResponsesDecoder(draft),
  },
  anthropic: {
    path: '/v1/messages',
    address: anthropicRequest,
    encode: encodeAnthropic,
    decoder: (draft) => new AnthropicDecoder(draft),
  },
};
