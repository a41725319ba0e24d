// One process's share of a batch. `map` and `resume` both end up here. The input is read in passes, and never held.
import { checkAgentShape, engineOf } from '../../batch/agent.js';
import { rowsFor } from '../../batch/rows.js';
import { refuse } from '../../core/check.js';
import type { EngineAgent } from '../../core/engine.js';
import { describeError, RookeryError } from '../../core/errors.js';
import type { Json } from '../../core/messages.js';
import { isPause } from '../../core/result.js';
import { DEFAULT_CONCURRENCY } from '../../items/batches.js';
import type { NodeRow } from '../../ledger/protocol.js';
import { fileOf } from '../../ledger/target.js';
import { openRuntime, type RuntimeOptions } from '../../open.js';
import { digest } from '../../runtime/call/requests.js';
import { readConfig } from '../config.js';
import { EXIT } from '../exit.js';
import { hintFor, type LedgerFlags, ledgerOf, withLedger } from '../ledger.js';
import { Asker } from '../run/asker.js';
import { refuseMove, serversOf } from '../run/continued.js';
import { enter } from '../run/lead.js';
import { modelFor } from '../run/options.js';
import { onStopSignals } from '../run/signals.js';
import { loggerOn } from '../run/watcher.js';
import { Screen } from '../terminal/screen.js';
import { oneLine } from '../terminal/text.js';
import { checkTemplate, withRecords } from './input.js';
import { checkOut, exitCodeOf, writeResults } from './output.js';
import { agentFor, budgetFor, type Choice, checkInput, chosen, fieldsOf, stands, survey } from './plan.js';
import { readRows } from './read.js';
import { type BatchFlags, type BatchRecord, batchIn } from './record.js';
import { endingLines, forecast, showProgress } from './report.js';

/**
 * Errors that come from the setup, not from a row. After this many in a row the batch stops, since the rest would fail
 * too.
 */
const SETUP = { codes: /^(auth_failed|model_not_found|unreachable|price_unknown|ledger_.*)$/, inARow: 8 };

export interface BatchSession extends LedgerFlags, Choice {
  id?: string;
  /** Only those that were typed. */
  flags: BatchFlags;
}

/** The same command is the same batch, so that it goes on where it stopped. */
function idFor({ input, prompt, schema, key, config, api, baseUrl, model }: BatchFlags): string {
  const name = modelFor({ model, api }, {})?.name;
  return `map-${digest([input, prompt, schema, key, config, baseUrl, name], 12)}`;
}

/** The recorded flags hold unless they are given anew. Refuses what would make it another batch. */
function flagsFor(id: string, known: NodeRow | undefined, { flags: given, redo, ...session }: BatchSession) {
  const was = batchIn(known);
  if (known && !was)
    throw new RookeryError('run_conflict', `The run ${id} was not started by rookery map: choose another --id.`);
  if (!known && redo)
    refuse(
      `There is no batch ${session.id ? `named ${id}` : 'with this file, prompt and model'} to redo: name one with --id.`,
    );
  for (const name of ['key', 'config'] as const) {
    if (was && given[name] !== undefined && given[name] !== was.flags[name])
      refuse(`${id} was started with another --${name}: keep that, or choose another --id.`);
  }
  const typed = Object.entries(given).filter(([, value]) => value !== undefined);
  const flags: BatchFlags = { ...was?.flags, ...Object.fromEntries(typed) };
  return { ...flags, input: flags.input ?? refuse('Name the file of rows, or with --id a batch to go on with.') };
}

async function loadAgent(path: string | undefined) {
  if (path === undefined) return { main: {} as EngineAgent, runtime: {} as RuntimeOptions };
  return readConfig<EngineAgent>(
    path,
    checkAgentShape,
    "be engine options, as in `export default { model: 'gpt-4o' }`",
  );
}

export async function runBatch(session: BatchSession): Promise<void> {
  const { flags: given, redo, sample } = session;
  const target = ledgerOf(session);
  const place = fileOf(target) ?? target;
  const hint = target === ':memory:' ? undefined : hintFor(session);
  const id = session.id ?? idFor(given);
  const known = await withLedger(session, (ledger) => ledger.call('node', { id })).catch((error) => {
    if (describeError(error).code !== 'ledger_not_found') throw error;
    return undefined;
  });
  const was = batchIn(known);
  const flags = flagsFor(id, known, session);
  const { input, out, prompt, concurrency = DEFAULT_CONCURRENCY } = flags;
  await checkInput(input);
  if (out !== undefined) await checkOut(out, input);
  if (was) enter(was.cwd);

  const screen = new Screen();
  screen.captureConsole();
  const config = await loadAgent(flags.config);
  const agent = agentFor(flags, config.main);
  const servers = serversOf(engineOf(agent));
  if (was) refuseMove(id, was, servers, given.baseUrl);
  const budget = await budgetFor(given, agent, config.main.budget, known);
  const logger = config.runtime.logger ?? (process.env.ROOKERY_LOG ? undefined : loggerOn(screen));
  const { runtime, services, items } = await openRuntime({ ...config.runtime, ledger: place, logger });
  const { ledger } = services;
  const asker = new Asker(services, screen, hint);
  const unwatch = onStopSignals(runtime, screen, () => asker.dismiss());
  let hideProgress = () => {};

  try {
    await asker.recall(id);
    let header: string[] = [];
    const rows = () =>
      readRows(input, (names) => {
        header = names;
      });
    const entries = () => withRecords(rows(), flags.key, ledger, id);
    const work = rowsFor(services, agent);
    const { total, tally, rest, ...found } = await survey(entries(), input, session);
    const columns = [...new Set([...header, ...found.columns])];
    if (prompt !== undefined) checkTemplate(prompt, columns);
    const record: BatchRecord = {
      startedBy: 'rookery map',
      cwd: process.cwd(),
      // The model's name may have come from the environment, which the next terminal need not share.
      flags: { ...flags, model: config.main.model ? flags.model : modelFor(flags, config.main)?.name },
      servers: { ...was?.servers, ...servers },
      total,
      columns,
      fields: fieldsOf(agent),
    };

    let halt: string | undefined;
    async function* toRun(): AsyncGenerator<[string, unknown]> {
      for await (const entry of chosen(entries(), session)) {
        if (halt !== undefined || services.closing) return;
        if (!(await stands(entry, session))) yield [entry.key, entry.row];
      }
    }
    hideProgress = showProgress(screen, id, tally);
    const results = items.each(toRun(), work, {
      runId: id,
      meta: record as unknown as Json,
      storesInput: true,
      ordered: false,
      rerun: redo,
      concurrency,
      budget,
      // Only a config file brings tools.
      broadcast: flags.config === undefined ? undefined : (event) => asker.hear(event),
    });
    let inARow = 0;
    for await (const result of results) {
      tally.add(result, false);
      const { status, reason, error } = result;
      inARow = SETUP.codes.test(error?.code ?? '') ? inARow + 1 : 0;
      if (isPause(status) || inARow >= SETUP.inARow) halt ??= reason ?? status;
    }
    hideProgress();
    if (services.closing) return;

    const written = () => chosen(entries(), session);
    // A file keeps the rows that an earlier command finished, so that a later sample takes nothing out of it.
    async function* started() {
      for await (const entry of entries()) if (entry.stored) yield entry;
    }
    const isPart = (sample ?? session.only) !== undefined;
    const counts = await writeResults(isPart ? (out === undefined ? written : started) : entries, { ...record, out });
    const run = await ledger.call('run', { runId: id });
    if (halt !== undefined) screen.print(`rookery: ${oneLine(halt)}`);
    screen.print(...endingLines(run, counts, session, hint, screen.width));
    if (sample !== undefined) for (const line of await forecast(written(), rest, concurrency)) screen.print(line);
    process.exitCode = exitCodeOf(counts);
  } catch (error) {
    if (!services.closing) throw error;
  } finally {
    const isStopped = services.closing;
    hideProgress();
    await asker.dismiss();
    // A plain close would cut a drain short.
    await runtime.close({ drainMs: isStopped ? 1 : 0 });
    unwatch();
    if (isStopped) {
      process.exitCode = EXIT.other;
      if (hint) screen.print(`For the results so far: ${hint('results', id)}`, `To go on: ${hint('resume', id)}`);
    }
  }
}
