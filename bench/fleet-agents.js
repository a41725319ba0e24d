// The workers' config for fleet.js.
import { tool } from 'rookery';

export const runtime = { threads: 1 };

export default {
  agents: {
    lookup: {
      model: { name: 'scripted', baseURL: process.env.MODEL_URL, apiKey: 'none' },
      pricingMap: { scripted: { inputPerM: 1, outputPerM: 1 } },
      tools: [tool({ name: 'find', description: 'Find it', parameters: { type: 'object' }, execute: () => 'here' })],
    },
  },
};
