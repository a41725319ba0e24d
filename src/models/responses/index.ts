// OpenAI's Responses API, used without the provider's storage.
import { type Protocol, UNKNOWN_FIELD } from '../protocol.js';
import { openAIRequest } from '../sdk.js';
import { ResponsesDecoder } from './decode.js';
import { encode } from './encode.js';

export const responses: Protocol = {
  address: (model) => openAIRequest(model, '/responses'),
  remedies: [
    { says: [/encrypted.content|\binclude\b/i, UNKNOWN_FIELD], change: { noEncryptedReasoning: true } },
    { says: [/invalid_encrypted_content|without its required/], change: { staleReasoning: true } },
  ],
  encode,
  decoder: (draft) => new ResponsesDecoder(draft),
};
