// Makes a run's lead from its flags and config file, or takes up the one that the ledger knows.

import { refuse } from '../../core/check.js';
import { RookeryError } from '../../core/errors.js';
import { randomId } from '../../core/ids.js';
import type { Json } from '../../core/messages.js';
import type { Result } from '../../core/result.js';
import type { Budget } from '../../core/usage.js';
import { factsOf, modelNameOf } from '../../models/backend.js';
import { priceOf } from '../../models/pricing.js';
import type { Spawned } from '../../runtime/tree/node.js';
import { spawnRoot } from '../../runtime/tree/spawn.js';
import { type FixedOptions, loadConfig } from '../config.js';
import { changesIn, type RunChanges } from '../views/changes.js';
import { withAskUser } from './ask-user.js';
import { continued, refuseMove, serversOf, taskMeant } from './continued.js';
import { isolatedOptions } from './isolate.js';
import { DEFAULT_BUDGET_USD, mcpTools, modelFor, optionsFor } from './options.js';
import { FIRST_TASK, type KnownRun, type RunRecord, recall, taskAfter, withTask } from './record.js';
import { settleShell } from './shell.js';
import { recordChanges } from './snapshots.js';
import { type Manner, onStage, type Place, type Stage } from './stage.js';

export interface Casting {
  id?: string;
  record: RunRecord;
  /** The task to run, or to run again. Left out, the lead is for new tasks that follow those of the run. */
  task?: string;
  /** The server that this very command names, as against one that was recorded. */
  baseUrl?: string;
  /** Replaces the budget that the ledger holds. */
  topUp?: Budget;
}

export interface Lead extends Stage {
  id: string;
  root: Spawned;
  known: KnownRun | undefined;
  /** The id of the casting's task. */
  taskId: string;
  /** Gives up any task that is unfinished, and returns the id for one that begins with this prompt. */
  nextTask(prompt: string): Promise<string>;
  run(prompt: string, taskId: string, signal?: AbortSignal): Promise<Result>;
  /**
   * Returns undefined if the changes cannot be read. The summary is printed without them, and `show` reports the error.
   */
  changes(): Promise<RunChanges | undefined>;
}

export async function withLead<T>(place: Place, casting: Casting, manner: Manner, use: (lead: Lead) => Promise<T>) {
  enter(casting.record.cwd);
  const config = await loadConfig(casting.record.flags.config);
  return onStage(place, config.runtime, manner, async (stage) => use(await spawnLead(stage, casting, config.engine)));
}

/** Relative paths in a config or MCP file mean what they meant when the run began. */
export function enter(folder: string): void {
  try {
    process.chdir(folder);
  } catch {
    refuse(`The run was started in ${folder}, which is gone: restore that folder to continue it.`);
  }
}

async function spawnLead(stage: Stage, casting: Casting, config: FixedOptions): Promise<Lead> {
  const { runtime, services, screen, watcher } = stage;
  const { ledger, stores } = services;
  const id = casting.id ?? config.id ?? randomId('run');
  const known = await recall(ledger, id);
  const meant = known && casting.task !== undefined ? await taskMeant(ledger, id, known, casting.task) : undefined;
  // Its stored answer is all that is wanted, so no model or command will run.
  const isDone = meant?.status === 'completed';
  const record = known
    ? continued(id, known.record, casting.record, config, { isDone, isNew: !meant })
    : casting.record;
  enter(record.cwd);

  const warn = (line: string) => screen.print(line);
  const flags = isDone ? record.flags : await settleShell(record.flags, config, known !== undefined, warn);
  const options = (flags.isolate ? isolatedOptions : optionsFor)(flags, config);
  const servers = serversOf(options);
  if (known && !isDone) refuseMove(id, known.record, servers, casting.baseUrl);
  if (known) await watcher.asker.recall(id);
  const aroundTool = await recordChanges({ id, target: stage.ledger, stores, flags, options, warn });
  const lead = withAskUser(options, await mcpTools(runtime, flags));
  // The model's name may have come from the environment, which the next terminal need not share.
  const model = config.model ? flags.model : modelFor(flags, config)?.name;
  const meta = { ...record, flags: { ...flags, model }, servers: { ...record.servers, ...servers } };
  const root = await spawnRoot(
    services,
    { ...lead, id },
    {
      meta: meta as Json,
      aroundTool,
      appliesFreely: flags.edits === 'allow',
      defaultUsd: known ? undefined : DEFAULT_BUDGET_USD,
      listener: (event) => watcher.hear(event),
    },
  );
  if (casting.topUp) await raiseBudget(root, casting.topUp);
  // Finishes what a crash interrupted, before any model looks at the folder.
  if (known) await (await stores.of(id)).histories();

  return {
    ...stage,
    id,
    root,
    known,
    taskId: meant?.taskId ?? FIRST_TASK,
    nextTask: (prompt) => makeWay(root, meta, prompt),
    run: (prompt, taskId, signal) => root.handle.runTask(prompt, { taskId, signal }),
    changes: () =>
      Promise.all([stores.of(id), ledger.call('inspect', { runId: id, limit: 1 })])
        .then(([store, run]) => changesIn(store, run))
        .catch(() => undefined),
  };
}

async function makeWay({ node }: Spawned, record: RunRecord, prompt: string): Promise<string> {
  const { id } = node;
  // Read under the run's lease, so that two commands cannot choose the same id.
  const last = await node.services.ledger.call('lastTask', { nodeId: id });
  if (!last)
    await node.write('attach', {
      id,
      kind: 'engine',
      purpose: 'root',
      meta: withTask(record, prompt) as unknown as Json,
    });
  // Left open, it would keep its waits, and the run would count as interrupted for good.
  else if (last.status !== 'completed') await node.write('giveUp', { id, reason: 'A follow-up took its place.' });
  return taskAfter(last?.taskId);
}

async function raiseBudget({ settings, handle }: Spawned, budget: Budget): Promise<void> {
  const name = modelNameOf(settings);
  if (budget.usd !== undefined && !(await priceOf(factsOf(settings), settings.pricingMap))) {
    const message = `The price of ${name} is unknown: add it to the config file's pricingMap, or use --budget-tokens.`;
    throw new RookeryError('price_unknown', message);
  }
  await handle.setBudget(budget);
}
