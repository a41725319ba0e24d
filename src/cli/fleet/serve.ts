import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { checkWorkerConfig, isItemAgent, postgresUrl } from '../../agents/options.js';
import type { WorkerConfig } from '../../agents/types.js';
import { startWorker } from '../../agents/worker.js';
import { deferred } from '../../core/async.js';
import { messageOf } from '../../core/errors.js';
import { autoInstrument } from '../../items/instrument.js';
import type { Parting } from '../../ledger/jobs.js';
import { describeTarget } from '../../ledger/target.js';
import { readConfig } from '../config.js';
import { onRepeatedSignals } from '../run/signals.js';
import { err } from '../terminal/streams.js';
import { oneLine } from '../terminal/text.js';

const WAITS = { parked: 'waits for an approval', drained: 'was handed back' };

function say(line: string): void {
  err(`${new Date().toISOString()} ${oneLine(line)}\n`);
}

function report(id: string, parting: Parting): void {
  if (typeof parting === 'string') say(`${id} ${WAITS[parting]}`);
  else say(`${id} ${parting.status}${parting.reason ? `: ${parting.reason.slice(0, 500)}` : ''}`);
}

/** Resolves once a signal has stopped the worker. */
export async function serveAgents(path: string, ledger: string, concurrency: number | undefined): Promise<void> {
  postgresUrl(ledger);
  const example = "`export default { agents: { triage: { model: 'gpt-4o' } } }`";
  const { main, runtime } = await readConfig<WorkerConfig>(path, checkWorkerConfig, `name agents, as in ${example}`);
  const hasItems = Object.values(main.agents).some((agent) => typeof agent === 'function' || isItemAgent(agent));
  if (hasItems) await autoInstrument(pathToFileURL(resolve(path)));
  const config = { ...main, concurrency: concurrency ?? main.concurrency };

  // A job's stray rejection must not take the jobs beside it down.
  process.on('unhandledRejection', (reason) => say(`A promise was rejected and never awaited: ${messageOf(reason)}`));
  const asked = deferred();
  const starting = startWorker(config, { ...runtime, ledger }, report);
  onRepeatedSignals(
    asked.resolve,
    () =>
      void starting.then(
        (worker) => worker.cutShort(),
        () => {},
      ),
  );
  const worker = await starting;
  say(`Serving ${Object.keys(config.agents).join(', ')} from ${describeTarget(ledger)}`);
  await asked.promise;
  say('Stopping once the steps in flight have finished. Signal again to stop now.');
  await worker.stop();
  say('Stopped');
}
