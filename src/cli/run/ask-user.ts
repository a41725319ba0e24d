import type { Tool } from '../../core/engine.js';
import { waitFor } from '../../tools/wait.js';

export const askUser: Tool<{ question: string }> = {
  name: 'ask_user',
  description:
    'Asks the user a question, and waits for the answer. Use it only for a choice or a fact that you need and cannot find out yourself.',
  parameters: {
    type: 'object',
    properties: { question: { type: 'string', minLength: 1, description: 'With all that is needed to answer it' } },
    required: ['question'],
    additionalProperties: false,
  },
  replay: 'safe',
  execute: ({ question }) => waitFor({ data: { question } }),
};
