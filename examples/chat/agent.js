// The agent, with tools that stand in for a shop's own systems.
import { tool, waitFor } from 'rookery';
import { z } from 'zod';

const ORDER = { id: 'A-1042', item: 'Walnut desk lamp', priceUsd: 89, status: 'shipped', arrives: 'Thursday' };

const findOrder = tool({
  name: 'find_order',
  description: "Get the customer's latest order",
  execute(_args, { context }) {
    console.log(`Looked up the order of ${context.customer.slice(0, 8)}`);
    return ORDER;
  },
});

const refund = tool({
  name: 'refund',
  description: 'Refund an order',
  parameters: z.object({ order: z.string() }),
  needsApproval: true,
  execute: ({ order }) => ({ order, refundedUsd: ORDER.priceUsd }),
});

const askCustomer = tool({
  name: 'ask_customer',
  description: 'Ask the customer a question, and wait for the answer',
  parameters: z.object({ question: z.string(), choices: z.array(z.string()).optional() }),
  execute: (data) => waitFor({ data, schema: z.string() }),
});

export const support = {
  systemPrompt: 'You help the customers of a small furniture shop. Be brief, and write Markdown.',
  tools: [findOrder, refund, askCustomer],
  subAgents: { courier: { description: 'Traces a parcel', tools: [findOrder] } },
  // For each conversation.
  budget: { tokens: 500_000 },
};
