// A config file's keys and headers are for the server that the file would use with no flags, and go to no other.
import type { EngineOptions } from '../../core/engine.js';
import type { Adapter, ModelChoice, ModelOptions } from '../../core/model.js';
import { ownOptionsOf } from '../../models/backend.js';
import { environmentURL } from '../../models/config.js';
import type { EngineFlags } from './record.js';

type Given = ModelChoice | Adapter;

/** Whether the flags send the lead to a server other than the file's. */
export function leavesServer({ baseUrl, api }: EngineFlags, { model }: EngineOptions): boolean {
  if ((baseUrl ?? api) === undefined) return false;
  const own: Partial<ModelOptions> = ownOptionsOf(model) ?? {};
  const home = own.client?.baseURL ?? own.baseURL;
  const from = home ?? environmentURL(own.api ?? 'chat');
  const to = baseUrl ?? home ?? environmentURL(api ?? 'chat');
  return new URL(from).origin !== new URL(to).origin;
}

/** A model that names no server follows the lead, which uses `api`, and so must leave its own key behind too. */
function follows(given: Given | undefined, api: ModelOptions['api']): boolean {
  const model = ownOptionsOf(given);
  const otherProvider = model?.api && (model.api === 'anthropic') !== (api === 'anthropic');
  return given === undefined || Boolean(model && !model.baseURL && !model.client && !otherProvider);
}

/** The fallbacks, sub-agents and handoffs of an agent that has been sent to another server. */
export function withoutKeys(
  options: EngineOptions,
  api: ModelOptions['api'],
  copies = new Map<EngineOptions, EngineOptions>(),
) {
  const keyless = <G extends Given | undefined>(given: G) =>
    (typeof given === 'object' && follows(given, api)
      ? { ...given, apiKey: undefined, headers: undefined }
      : given) as G;
  function copyOf(agent: EngineOptions): EngineOptions {
    if (!follows(agent.model, api)) return agent;
    const copy = { ...agent, model: keyless(agent.model) };
    // Agents may name each other in a circle.
    copies.set(agent, copy);
    return Object.assign(copy, withoutKeys(agent, api, copies));
  }
  const each = <Agent extends EngineOptions>(agents: Record<string, Agent> | undefined) =>
    agents &&
    Object.fromEntries(
      Object.entries(agents).map(([name, agent]) => [name, (copies.get(agent) ?? copyOf(agent)) as Agent]),
    );
  return {
    fallback: options.fallback?.map(keyless),
    subAgents: each(options.subAgents),
    handoffs: each(options.handoffs),
  };
}
