// An agent to load-test, with a tool:
//   npx rookery bench --config examples/load-test/agent.js --prompts examples/load-test/prompts.txt --duration 5s
import { tool } from 'rookery';
import { chooseModel } from '../model.js';

const findOrder = tool({
  name: 'find_order',
  description: 'Says where an order is',
  parameters: { type: 'object', properties: { order: { type: 'number' } }, required: ['order'] },
  execute: ({ order }) => ({ order, status: order % 2 ? 'shipped' : 'being packed' }),
});

/** What the scripted model says when there is no real one: it looks the order up, and then answers. */
function script({ prompt, round, last }) {
  const pace = { latencyMs: 400, pieceMs: 20 };
  if (round === 0) return { ...pace, toolCalls: [{ name: 'find_order', args: { order: Number(/\d+/.exec(prompt)) } }] };
  const { order, status } = JSON.parse(last.content);
  return { ...pace, text: `I have looked up order ${order} for you, and it is ${status}.` };
}

// The scripted server answers 8 requests at once, which is what the test should find.
const { model, pricingMap } = await chooseModel(script, { slots: 8 });

export default {
  // Each call reserves the price of its longest reply, so a limit lets many run at once under the budget.
  model: { ...model, maxOutputTokens: 500 },
  pricingMap,
  systemPrompt: 'You answer questions about orders. Look the order up, and answer in one sentence.',
  tools: [findOrder],
};
