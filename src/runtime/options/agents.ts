// The agents that an engine's conversation can be handed to. Each is known by its path of names, such as `billing/refunds`.
import type { Gate, Handoff } from '../../core/engine.js';
import type { Message } from '../../core/messages.js';
import { type Settings, settingsFor } from './settings.js';

/** What the name of a handoff's tool begins with. */
export const TRANSFER = 'transfer_to_';

const namesIn = ({ handoffs = {} }: Pick<Settings, 'handoffs'>) => Object.keys(handoffs).join();

/** Whether this agent is the engine itself. Not compared by identity, since options are copied to add an id or a flag. */
export function isEngine(engine: Settings, agent: Handoff): boolean {
  return agent.description === engine.description && namesIn(agent) === namesIn(engine);
}

function handoffsOf(engine: Settings, agent: Handoff): Record<string, Handoff> {
  return (isEngine(engine, agent) ? engine : agent).handoffs ?? {};
}

/** Each agent under the shortest path to it, so that agents which name each other in a circle have one path each. */
export function agentsOf(engine: Settings): Map<Handoff, string> {
  const paths = new Map<Handoff, string>();
  const visit = (agents: Record<string, Handoff>, prefix: string) => {
    for (const [name, agent] of Object.entries(agents)) if (!paths.has(agent)) paths.set(agent, prefix + name);
  };
  visit(engine.handoffs ?? {}, '');
  for (const [agent, path] of paths) visit(handoffsOf(engine, agent), `${path}/`);
  return paths;
}

/** Returns `undefined` if the options have changed, and no longer have that path. */
function agentAt(engine: Settings, path: string): Handoff | undefined {
  let agent: Handoff | undefined;
  for (const name of path.split('/')) {
    const agents = agent ? handoffsOf(engine, agent) : (engine.handoffs ?? {});
    if (!Object.hasOwn(agents, name)) return undefined;
    agent = agents[name];
  }
  return agent;
}

/** An agent inherits from the one that names it, as a child does. What belongs to the engine stays as it is. */
export function settingsAt(engine: Settings, path: string): Settings {
  const agent = agentAt(engine, path);
  if (!agent || isEngine(engine, agent)) return engine;
  const { id, purpose, broadcast, budget, gate, isolate, sharedConversation, restart, restartFrom } = engine;
  const own = settingsFor(agent, settingsAt(engine, path.replace(/\/?[^/]*$/, '')));
  return { ...own, id, purpose, broadcast, budget, gate, isolate, sharedConversation, restart, restartFrom };
}

/** The gates of all the agents that have had the conversation. */
export function gatesOn(engine: Settings, trail: readonly string[]): Gate[] {
  return trail.flatMap((path) => agentAt(engine, path)?.gate ?? []);
}

/** The trail once its last agent has handed over to the one that it knows by this name. */
export function trailAfter(engine: Settings, trail: readonly string[], name: string): string[] {
  const last = trail.at(-1) ?? '';
  const target = agentAt(engine, agentAt(engine, last) ? `${last}/${name}` : name);
  const path = target && agentsOf(engine).get(target);
  return path ? [...trail.filter((each) => each !== path), path] : [...trail];
}

/** The trail that the transfers in a caller's own history have left. */
export function trailIn(engine: Settings, history: readonly Message[]): string[] {
  let trail: string[] = [];
  for (const message of history)
    if (message.role === 'tool' && !message.isError && message.name.startsWith(TRANSFER))
      trail = trailAfter(engine, trail, message.name.slice(TRANSFER.length));
  return trail;
}
