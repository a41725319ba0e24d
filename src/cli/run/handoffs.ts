// Applies a flag to each agent that the lead may hand over to.
import type { Handoff } from '../../core/engine.js';

type Handoffs = Record<string, Handoff> | undefined;

/** Copies them all, with the changes that `changeOf` gives for each. */
export function mapHandoffs(
  handoffs: Handoffs,
  changeOf: (agent: Handoff) => Partial<Handoff>,
  copies = new Map<Handoff, Handoff>(),
): Handoffs {
  function copyOf(agent: Handoff): Handoff {
    const copy = { ...agent, ...changeOf(agent) };
    // Agents may name each other in a circle.
    copies.set(agent, copy);
    return Object.assign(copy, { handoffs: mapHandoffs(agent.handoffs, changeOf, copies) });
  }
  const entries = Object.entries(handoffs ?? {}).map(([name, agent]) => [name, copies.get(agent) ?? copyOf(agent)]);
  return handoffs && Object.fromEntries(entries);
}
