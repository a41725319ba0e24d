import { tool } from 'rookery';
import { z } from 'zod';

/** Order n costs $10 times n. */
const lookUp = tool({
  name: 'look_up',
  description: 'Find an order',
  parameters: z.object({ order: z.number() }),
  execute: ({ order }) => ({ order, usd: order * 10 }),
});

const refund = tool({
  name: 'refund',
  description: 'Refund an order',
  parameters: z.object({ order: z.number() }),
  execute({ order }) {
    console.error(`Money has been sent for order ${order}.`);
    return 'Refunded.';
  },
});

export const support = {
  model: 'gpt-4o',
  systemPrompt: 'You help customers. Look an order up, and refund it if they ask.',
  tools: [lookUp, refund],
};
