/** The stand-in model. It obeys a limit on refunds if the system prompt sets one. */
export function script({ system, prompt, round, last }) {
  const order = Number(/\d+/.exec(prompt)[0]);
  if (round === 0) return { toolCalls: [{ name: 'look_up', args: { order } }] };
  if (round === 2) return `Order ${order} has been refunded.`;
  if (!prompt.includes('refund')) return `Order ${order} is on its way.`;
  const limit = Number(/\$(\d+)/.exec(system)?.[1] ?? Infinity);
  if (JSON.parse(last.content).usd > limit) return 'A colleague must approve that refund, and will write to you.';
  return { toolCalls: [{ name: 'refund', args: { order } }] };
}
