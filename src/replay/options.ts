// An agent's options as a replay runs them.
import type { ChildOptions, EngineOptions } from '../core/engine.js';
import type { Adapter } from '../core/model.js';
import { ownOptionsOf } from '../models/backend.js';

function unasked(name: string): Adapter {
  return {
    name,
    stream() {
      throw new Error('No model is asked in a replay with recorded models.');
    },
  };
}

/**
 * Without `broadcast`, which would tell the outside world. With recorded models, a model is only a name, so that no key is
 * needed. Nothing is spent then, the recorded text has been sanitised, and a failure would only be played again.
 */
export function forReplay<Options extends ChildOptions>(
  options: Options,
  hasModels: boolean,
  copies = new Map<object, object>(),
): Options {
  const known = copies.get(options);
  if (known) return known as Options;
  const copy: Options = { ...options };
  // Agents may name each other in a circle.
  copies.set(options, copy);
  delete copy.broadcast;
  const each = <Agent extends EngineOptions>(agents: Record<string, Agent> | undefined, more?: ChildOptions) =>
    agents &&
    Object.fromEntries(
      Object.entries(agents).map(([name, agent]) => [name, Object.assign(forReplay(agent, hasModels, copies), more)]),
    );
  copy.subAgents = each(options.subAgents, hasModels ? undefined : { restart: 'never' });
  copy.handoffs = each(options.handoffs);
  if (hasModels) return copy;
  const name = ownOptionsOf(options.model)?.name;
  if (name) Object.assign(copy, { adapter: unasked(name), model: undefined });
  return Object.assign(copy, {
    fallback: undefined,
    budget: undefined,
    sanitizeOutput: undefined,
  });
}
