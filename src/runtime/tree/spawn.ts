import type { ChildOptions, EngineOptions } from '../../core/engine.js';
import { closedError, RookeryError } from '../../core/errors.js';
import type { EngineEvent } from '../../core/events.js';
import { childId, lineage, randomId } from '../../core/ids.js';
import type { Json } from '../../core/messages.js';
import { turnInLine } from '../../core/pace.js';
import type { Ending } from '../../core/result.js';
import type { Signal } from '../../ledger/protocol.js';
import { isWithin } from '../../ledger/rows.js';
import { factsOf, modelNameOf } from '../../models/backend.js';
import { priceOf } from '../../models/pricing.js';
import type { Payer } from '../../task/services.js';
import { agentsOf, isEngine, settingsAt } from '../options/agents.js';
import { checkChildOptions, checkEngineOptions } from '../options/checks.js';
import { dependsOnTask, settingsIn } from '../options/per-task.js';
import { backendsOf, checkOffer, checkRestartFrom, type Settings, settingsFor } from '../options/settings.js';
import { delegationTools } from '../tools/delegation-tools.js';
import { equip } from '../tools/sandbox.js';
import { spawnedAs } from './handle.js';
import { isolate } from './isolation.js';
import { childIdFor } from './names.js';
import { EngineNode, type Forest, type Spawned } from './node.js';
import { parkingFor } from './parking.js';
import { TreeSecrets } from './secrets.js';
import type { AroundTool, Origin, StandIn } from './types.js';

/** What the command line, a job or an item may ask for a root, beyond a program's options. */
export interface RootExtras {
  /** Places the engine under a group that other processes work on too. */
  id?: string;
  meta?: Json;
  /** A budget for priced models, if the options give none. */
  defaultUsd?: number;
  /** The named agent, if this is the root of a conversation. */
  agent?: string;
  /** If set, the tree parks when all of it is waiting, and this is called just before. */
  onPark?: () => void;
  payer?: Payer;
  aroundTool?: AroundTool;
  standIn?: StandIn;
  appliesFreely?: boolean;
  /** Receives the tree's events from the root's `engine_spawned` on, which is too early for `on`. */
  listener?: (event: EngineEvent) => void;
}

interface Birth extends RootExtras {
  id: string;
  parent: Spawned | undefined;
  options: ChildOptions;
  settings: Settings;
  origin?: Origin;
}

export async function spawnRoot(services: Forest, options: EngineOptions, extras: RootExtras = {}): Promise<Spawned> {
  checkEngineOptions(options, 'options');
  const { payer } = extras;
  const id =
    extras.id ?? (payer ? childId(payer.nodeId, options.id ?? randomId('engine')) : (options.id ?? randomId('run')));
  return spawn(services, { ...extras, id, parent: undefined, options: { ...options }, settings: settingsFor(options) });
}

export async function spawnChild(from: Spawned, options: ChildOptions, origin?: Origin): Promise<Spawned> {
  checkChildOptions(options, 'options');
  const parent = from.node;
  let settings = settingsFor(options, from.settings);
  // A delegated child has one task, whose folder must be known if the child is to have a copy of it.
  if (origin?.delegation && dependsOnTask(settings))
    settings = await settingsIn(origin.call.customer.context, settings, parent.services);
  checkRestartFrom(settings);
  const purpose = options.purpose ?? 'child';
  let id = options.id === undefined ? origin && childIdFor(parent.id, purpose, origin) : childId(parent.id, options.id);
  while (id === undefined) {
    parent.ordinals ??= new Map();
    const ordinal = parent.ordinals.get(purpose) ?? 0;
    parent.ordinals.set(purpose, ordinal + 1);
    id = childIdFor(parent.id, purpose, { ordinal });
    if (parent.services.nodes.has(id)) id = undefined;
  }
  return spawn(parent.services, {
    id,
    parent: from,
    options: { ...options },
    settings,
    origin,
    meta: origin?.delegation,
  });
}

/** The same id is the same engine: a live one gets another handle for the new options, and one that the ledger knows is taken up again. */
async function spawn(services: Forest, birth: Birth): Promise<Spawned> {
  const { id, settings, origin } = birth;
  const parent = birth.parent?.node;
  for (const each of agentsIn(settings))
    checkOffer(each, delegationTools(each.subAgents).length + Object.keys(each.handoffs ?? {}).length);
  const turn = turnInLine();
  if (turn) await turn;
  while (services.nodes.get(id)?.stopping) await services.nodes.get(id)?.stopping;
  parent?.refuseIfStopped(Boolean(origin));
  if (!parent && services.closing) throw closedError();

  const live = services.nodes.get(id);
  if (live) {
    await live.ready;
    if (!parent && (live.tree.parking || birth.onPark))
      throw new RookeryError(
        'run_conflict',
        `The run ${id} is being run by a named agent. Give this engine another id.`,
      );
    const spawned = isRepeat(live.latest, birth) ? live.latest : spawnedAs(live, birth);
    await configure(spawned, birth);
    return spawned;
  }
  const node = new EngineNode(id, parent, services, birth.payer?.audience);
  birth.payer?.adopt({
    isBusy: () => [...node.subtree()].some(({ current }) => current),
    stop: (ending) => node.stop('its item ended', ending),
  });
  const spawned = spawnedAs(node, birth);
  node.latest = spawned;
  if (birth.listener) node.audience.on('event', birth.listener);
  services.nodes.set(id, node);
  parent?.children.add(node);
  node.ready = begin(node, birth);
  try {
    await node.ready;
  } catch (error) {
    if (!parent) await node.tree?.lease.leave();
    node.unplace();
    parent?.children.delete(node);
    services.nodes.delete(id);
    throw error;
  }
  return spawned;
}

/** By identity, since two tools or adapters that look alike may hold different users' state. */
function isRepeat(known: Spawned, { parent, options }: Birth): boolean {
  const names = Object.keys({ ...known.options, ...options }) as (keyof ChildOptions)[];
  return known.parent === parent && names.every((name) => known.options[name] === options[name]);
}

async function begin(node: EngineNode, birth: Birth): Promise<void> {
  const { parent, services, id } = node;
  if (parent) node.tree = parent.tree;
  else await claim(node, birth);
  node.delegationDepth = (parent?.delegationDepth ?? 0) + (birth.origin?.delegation ? 1 : 0);

  const [row, lastTask] = await Promise.all([
    configure(node.latest, birth),
    services.ledger.call('lastTask', { nodeId: id }),
    node.place(),
  ]);
  node.ref = row.ref;
  node.restarts = row.restarts;
  if (lastTask && lastTask.status !== 'completed') node.unfinished.interrupted = lastTask.taskId;
  if (lastTask) node.audience.seq = services.retiredSeq;
  services.logger.debug({ engineId: id, threadId: node.threadId }, 'An engine was spawned');
  node.emit({ type: 'engine_spawned', purpose: row.purpose, threadId: node.threadId });
}

async function claim(root: EngineNode, { onPark, payer, aroundTool, standIn, appliesFreely }: Birth): Promise<void> {
  const { id, services } = root;
  const hear = (signal: Signal) => {
    // A signal for the item above is the item's to act on.
    if (!isWithin(signal.nodeId, id)) return;
    const node = services.nodes.get(signal.nodeId);
    if (signal.kind === 'mail') node?.current?.tell('mail');
    else for (const each of lineage(signal.nodeId)) root.tree?.parking?.children.get(each)?.();
    if (signal.kind === 'cancel') void node?.cancel();
  };
  const lost = (ending: Ending) => void root.stop(ending.reason ?? ending.status, ending);
  const lease = await services.leases.join(payer?.leaseKey ?? id, { nodeId: id, hear, lost });
  root.tree = {
    lease,
    secrets: new TreeSecrets(),
    prompts: new Set(),
    parking: onPark && parkingFor(root, onPark),
    payer,
    aroundTool,
    standIn,
    appliesFreely,
  };
}

async function configure(spawned: Spawned, { settings: given, origin, meta, defaultUsd, agent }: Birth) {
  const { node } = spawned;
  const { parent } = node;
  node.agent = agent;
  for (const each of [spawned.options, given]) node.tree.secrets.learn(each);
  await refuseUnpriced(node, given);
  const settings = await isolate(spawned, given);
  if (!settings.workspaceFor) await equip(spawned, settings);
  spawned.settings = settings;
  node.latest = spawned;
  node.origin = origin?.call;
  node.delegated = origin?.delegation !== undefined;
  node.background = origin?.delegation?.task !== undefined;
  node.originStep = origin?.step ?? 0;
  node.audience.broadcastTo(settings.broadcast);
  await origin?.call.adopt(node.id, settings.id !== undefined);
  if (parent && settings.sharedConversation) {
    node.conversation = parent.conversation;
    node.shared = true;
    parent.shared = true;
    if (!parent.current?.request.history) parent.current?.tell('share');
  }
  return node.write('attach', {
    id: node.id,
    kind: 'engine',
    agent,
    purpose: settings.purpose ?? (parent ? 'child' : 'root'),
    model: modelNameOf(settings),
    conversation: node.conversation,
    originTask: origin?.call.request.taskId,
    budget: settings.budget ?? (defaultUsd === undefined ? undefined : { usd: defaultUsd, isDefault: true }),
    meta,
  });
}

/** The ledger would refuse the first call. This says so sooner, for the budgets that the program itself gave. */
async function refuseUnpriced(node: EngineNode, settings: Settings): Promise<void> {
  let budgeted = settings.budget?.usd !== undefined;
  for (let above = node.parent; above; above = above.parent) budgeted ||= above.settings.budget?.usd !== undefined;
  const withOwnBudget = [...agentsOf(settings)].flatMap(([agent, path]) =>
    agent.budget?.usd === undefined || isEngine(settings, agent) ? [] : settingsAt(settings, path),
  );
  for (const agent of budgeted ? agentsIn(settings) : withOwnBudget)
    for (const model of backendsOf(agent).map(factsOf))
      if (!(await priceOf(model, agent.pricingMap)))
        throw new RookeryError(
          'price_unknown',
          `A dollar budget needs the price of ${model.name}, which is unknown. Add it to pricingMap, or load newer prices with ROOKERY_PRICES.`,
        );
}

/** The engine's own settings, and those of each agent that it may hand over to. */
function agentsIn(settings: Settings): Settings[] {
  return settings.handoffs
    ? [settings, ...[...agentsOf(settings).values()].map((path) => settingsAt(settings, path))]
    : [settings];
}
