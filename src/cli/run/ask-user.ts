import type { Tool } from '../../core/engine.js';
import { waitFor } from '../../tools/wait.js';
import type { FixedOptions } from '../config.js';

const askUser: Tool<{ question: string }> = {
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

/** The lead's options, with further tools and the one to ask its user. */
export function withAskUser(options: FixedOptions, more: Tool[]): FixedOptions {
  const tools = [...(options.tools ?? []), ...more];
  if (options.mode !== 'code' && !tools.some(({ name }) => name === askUser.name)) tools.push(askUser);
  return { ...options, tools };
}
