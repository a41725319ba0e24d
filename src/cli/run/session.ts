// One process's share of a run, from opening the runtime to the exit code. `run` and `resume` both end up here.

import { refuse } from '../../core/check.js';
import { RookeryError } from '../../core/errors.js';
import { randomId } from '../../core/ids.js';
import type { Json } from '../../core/messages.js';
import type { Budget } from '../../core/usage.js';
import { fileOf } from '../../ledger/target.js';
import { priceOf } from '../../models/pricing.js';
import { openRuntime } from '../../open.js';
import { modelNameOf } from '../../runtime/options/settings.js';
import type { Spawned } from '../../runtime/tree/node.js';
import { spawnRoot } from '../../runtime/tree/spawn.js';
import { loadConfig } from '../config.js';
import { exitCodeFor } from '../exit.js';
import { hintFor, type LedgerFlags, ledgerOf } from '../ledger.js';
import { Progress } from '../progress/progress.js';
import { Screen } from '../terminal/screen.js';
import { out } from '../terminal/streams.js';
import { changeLines, changesIn, type RunChanges } from '../views/changes.js';
import { continued, refuseMove, serversOf } from './continued.js';
import { answerOf, type Ended, endingLines } from './ending.js';
import { isolatedOptions } from './isolate.js';
import { DEFAULT_BUDGET_USD, mcpTools, modelFor, optionsFor } from './options.js';
import { type RunRecord, recall, TASK_ID } from './record.js';
import { settleShell } from './shell.js';
import { onStopSignals } from './signals.js';
import { recordChanges } from './snapshots.js';
import { loggerOn, Watcher } from './watcher.js';

export interface Session extends LedgerFlags {
  id?: string;
  task: string;
  record: RunRecord;
  /** The server that this very command names, as against one that was recorded. */
  baseUrl?: string;
  /** Replaces the budget that the ledger holds. */
  topUp?: Budget;
  json?: boolean;
}

export async function runSession(session: Session): Promise<void> {
  const { task, json } = session;
  const target = ledgerOf(session);
  const ledger = fileOf(target) ?? target;
  const hint = target === ':memory:' ? undefined : hintFor(session);
  // After the ledger is found, since its path is from where this command was typed.
  enter(session.record.cwd);

  const screen = new Screen();
  screen.captureConsole();
  const config = await loadConfig(session.record.flags.config);
  const id = session.id ?? config.engine.id ?? randomId('run');
  const logger = config.runtime.logger ?? (process.env.ROOKERY_LOG ? undefined : loggerOn(screen));
  const { runtime, services } = await openRuntime({ ...config.runtime, ledger, logger });
  const watcher = new Watcher(services, screen, hint, json);
  const unwatch = onStopSignals(runtime, screen, () => watcher.approvals.dismiss());

  let ended: Ended;
  let changed: RunChanges | undefined;
  try {
    const known = await recall(services.ledger, id);
    const record = known ? continued(id, known, task, session.record, config.engine) : session.record;
    enter(record.cwd);
    const warn = (line: string) => screen.print(line);
    const flags = await settleShell(record.flags, config.engine, known, warn);
    const options = (flags.isolate ? isolatedOptions : optionsFor)(flags, config.engine);
    const servers = serversOf(options);
    if (known && !known.completed) refuseMove(id, known.record, servers, session.baseUrl);
    if (known) await watcher.approvals.recall(id);
    const aroundTool = await recordChanges({ id, target: ledger, stores: services.stores, flags, options, warn });
    const tools = [...(options.tools ?? []), ...(await mcpTools(runtime, flags))];
    // The model's name may have come from the environment, which the next terminal need not share.
    const model = config.engine.model ? flags.model : modelFor(flags, config.engine)?.name;
    const meta = { ...record, flags: { ...flags, model }, servers: { ...record.servers, ...servers } } as Json;
    const root = await spawnRoot(
      services,
      { ...options, id, tools },
      {
        meta,
        aroundTool,
        appliesFreely: flags.edits === 'allow',
        defaultUsd: known ? undefined : DEFAULT_BUDGET_USD,
        listener: (event) => watcher.hear(event),
      },
    );
    if (session.topUp) await raiseBudget(root, session.topUp);
    const inspect = () => services.ledger.call('inspect', { runId: id, limit: 1 });
    if (!json) watcher.progress = new Progress(screen, (await inspect()).nodes);

    // Finishes what a crash interrupted, before any model looks at the folder.
    if (known) await (await services.stores.of(id)).histories();

    const startedAt = performance.now();
    const result = await root.handle.runTask(task, { taskId: TASK_ID });
    ended = { result, elapsedMs: performance.now() - startedAt, run: await inspect().catch(() => undefined) };
    const { run } = ended;
    changed = await services.stores
      .of(id)
      .then((store) => changesIn(store, run))
      // The summary is worth having without them, and `show` says what is wrong.
      .catch(() => undefined);
  } finally {
    await watcher.finish();
    await runtime.close();
    unwatch();
  }
  if (!json) out(answerOf(ended.result));
  for (const line of changed ? changeLines(changed, id, hint) : []) screen.print(line);
  for (const line of endingLines(ended, id, hint, screen.paint)) screen.print(line);
  process.exitCode = exitCodeFor(ended.result);
}

/** Relative paths in a config or MCP file mean what they meant when the run began. */
export function enter(folder: string): void {
  try {
    process.chdir(folder);
  } catch {
    refuse(`The run was started in ${folder}, which is gone: restore that folder to continue it.`);
  }
}

async function raiseBudget({ settings, handle }: Spawned, budget: Budget): Promise<void> {
  const name = modelNameOf(settings);
  if (budget.usd !== undefined && !(await priceOf(settings.model ?? { name }, settings.pricingMap))) {
    const message = `The price of ${name} is unknown: add it to the config file's pricingMap, or use --budget-tokens.`;
    throw new RookeryError('price_unknown', message);
  }
  await handle.setBudget(budget);
}
