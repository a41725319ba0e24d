// What the workers in compose.yaml serve: `rookery worker --config examples/fleet/agents.js`.
import OpenAI from 'openai';
import { tool } from 'rookery';

const model = process.env.ROOKERY_MODEL || 'gpt-4o-mini';
const openai = new OpenAI();

const refund = tool({
  name: 'refund',
  description: 'Refund an order',
  parameters: { type: 'object', properties: { order: { type: 'string' } }, required: ['order'] },
  needsApproval: true,
  execute: ({ order }) => `Order ${order} would be refunded, if this were more than an example.`,
});

/** @type {import('rookery').WorkerConfig} */
export default {
  agents: {
    // A tree of engines. A refund parks the job until someone decides.
    support: { model, systemPrompt: 'Answer the customer briefly.', tools: [refund] },

    // An item. The worker records the call, so one that has finished is never paid for twice.
    async summarise(text) {
      const messages = [{ role: 'user', content: `Summarise in one sentence:\n\n${text}` }];
      const reply = await openai.chat.completions.create({ model, max_completion_tokens: 200, messages });
      return reply.choices[0].message.content;
    },
  },
};
