import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { checkSharedLedger, checkWorkerConfig, isItemAgent } from '../../agents/options.js';
import type { WorkerConfig } from '../../agents/types.js';
import { deferred, settlesWithin } from '../../core/async.js';
import { messageOf } from '../../core/errors.js';
import { autoInstrument } from '../../items/instrument.js';
import type { Parting } from '../../ledger/jobs.js';
import { describeTarget } from '../../ledger/target.js';
import { openRuntime, type Runtime } from '../../open.js';
import { readConfig } from '../config.js';
import { onRepeatedSignals } from '../run/signals.js';
import { err } from '../terminal/streams.js';
import { oneLine } from '../terminal/text.js';

/** Jobs mostly wait for a model. */
const DEFAULT_CONCURRENCY = 32;
/** Inside the 30 s that Kubernetes allows by default. */
const DEFAULT_DRAIN_MS = 25_000;
/** If Postgres is away, what was not handed back is recovered as after a crash. */
const HAND_BACK_MS = 4_000;

/** A worker that is nearly up may have taken jobs, so after a signal its start gets this long to end. */
const START_GRACE_MS = 2_000;

const WAITS = { parked: 'is waiting', drained: 'was handed back' };

function say(line: string): void {
  err(`${new Date().toISOString()} ${oneLine(line)}\n`);
}

function report(id: string, parting: Parting): void {
  if (typeof parting === 'string') say(`${id} ${WAITS[parting]}`);
  else say(`${id} ${parting.status}${parting.reason ? `: ${parting.reason.slice(0, 500)}` : ''}`);
}

/** What `rookery serve` puts in front of a worker. */
export interface Front {
  /** Resolves if its clients have gone for good. */
  abandoned?: Promise<unknown>;
  /** Takes no new connections. */
  stop?(): void;
  close(): Promise<void>;
}

interface Settings {
  config: string;
  ledger: string;
  concurrency: number | undefined;
  /** Gets the config's other exports. */
  openFront?(runtime: Runtime, exports: Record<string, unknown>): Promise<Front>;
}

async function start({ config: path, ledger, concurrency, openFront }: Settings) {
  checkSharedLedger(ledger, "A worker's ledger");
  const example = "`export default { agents: { triage: { model: 'gpt-4o' } } }`";
  const { main, runtime, others } = await readConfig<WorkerConfig>(
    path,
    checkWorkerConfig,
    `name agents, as in ${example}`,
  );
  const hasItems = Object.values(main.agents).some((agent) => typeof agent === 'function' || isItemAgent(agent));
  if (hasItems) await autoInstrument(pathToFileURL(resolve(path)));
  const { agents, drainMs = DEFAULT_DRAIN_MS } = main;
  // `rookery serve` keeps the library's higher default, since a person is waiting for each task.
  const usual = openFront ? undefined : DEFAULT_CONCURRENCY;
  const options = { ...runtime, ledger, agents, concurrency: concurrency ?? main.concurrency ?? usual };

  // A job's stray rejection must not take the jobs beside it down.
  process.on('unhandledRejection', (reason) => say(`A promise was rejected and never awaited: ${messageOf(reason)}`));
  const { runtime: worker, services } = await openRuntime(options, report);
  const front = await openFront?.(worker, others).catch(async (error) => {
    await worker.close();
    throw error;
  });
  return { worker, services, front, drainMs, names: Object.keys(agents) };
}

/** Resolves once a signal has stopped the worker. */
export async function serveAgents(settings: Settings): Promise<void> {
  const [asked, cutShort] = [deferred(), deferred()];
  // Before anything that can wait: a container's first process is not ended by a signal that it does not handle.
  onRepeatedSignals(asked.resolve, cutShort.resolve);
  const givenUp = asked.promise.then(() => settlesWithin(cutShort.promise, START_GRACE_MS)).then(() => undefined);
  const started = await Promise.race([start(settings), givenUp]);
  if (!started) return say('Stopped before it had started');

  const { worker, services, front, drainMs, names } = started;
  void front?.abandoned?.then(() => asked.resolve());
  say(`Serving ${names.join(', ')} from ${describeTarget(settings.ledger)}`);
  await asked.promise;
  front?.stop?.();
  say('Stopping once the steps in flight have finished. Signal again to stop now.');
  await settlesWithin(Promise.race([worker.close({ drainMs }), cutShort.promise]), drainMs);
  if (!(await settlesWithin(worker.close(), HAND_BACK_MS)))
    services.logger.warn({}, 'The worker is exiting before it has released every job. Other workers will recover them');
  await front?.close();
  say('Stopped');
}
