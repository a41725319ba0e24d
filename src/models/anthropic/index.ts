// Anthropic's Messages API.
import type { Protocol } from '../protocol.js';
import { anthropicRequest } from '../sdk.js';
import { AnthropicDecoder } from './decode.js';
import { encode } from './encode.js';

export const anthropic: Protocol = {
  address: anthropicRequest,
  remedies: [{ says: [/thinking/, /signature|cannot be modified/], change: { staleReasoning: true } }],
  encode,
  decoder: (draft) => new AnthropicDecoder(draft),
};
