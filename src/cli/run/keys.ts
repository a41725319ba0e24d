// A config file's keys and headers are for the server that the file would use with no flags, and go to no other.
import type { EngineOptions, SubAgent } from '../../core/engine.js';
import type { ModelOptions } from '../../core/model.js';
import { environmentURL } from '../../models/config.js';
import type { EngineFlags } from './record.js';

/** Whether the flags send the lead to a server other than the file's. */
export function leavesServer({ baseUrl, api }: EngineFlags, { model }: EngineOptions): boolean {
  if ((baseUrl ?? api) === undefined) return false;
  const own: Partial<ModelOptions> = typeof model === 'object' ? model : {};
  const home = own.client?.baseURL ?? own.baseURL;
  const from = home ?? environmentURL(own.api ?? 'chat');
  const to = baseUrl ?? home ?? environmentURL(api ?? 'chat');
  return new URL(from).origin !== new URL(to).origin;
}

type Agents = EngineOptions['subAgents'];

/** A sub-agent that names no server follows its parent, which uses `api`, and so must leave its own key behind too. */
export function withoutKeys(agents: Agents, api: ModelOptions['api'], copies = new Map<SubAgent, SubAgent>()): Agents {
  function copyOf(agent: SubAgent): SubAgent {
    const model = typeof agent.model === 'object' ? agent.model : undefined;
    const otherProvider = model?.api && (model.api === 'anthropic') !== (api === 'anthropic');
    if (model?.baseURL || model?.client || otherProvider) return agent;
    const copy = { ...agent, ...(model && { model: { ...model, apiKey: undefined, headers: undefined } }) };
    // Sub-agents may name each other in a circle.
    copies.set(agent, copy);
    return Object.assign(copy, { subAgents: withoutKeys(agent.subAgents, api, copies) });
  }
  const entries = Object.entries(agents ?? {}).map(([name, agent]) => [name, copies.get(agent) ?? copyOf(agent)]);
  return agents && Object.fromEntries(entries);
}
