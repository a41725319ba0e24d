// What a command that runs engines has around them: a runtime, a screen, someone to ask, and a way to be stopped.
import { fileOf } from '../../ledger/target.js';
import { openRuntime, type Runtime, type RuntimeOptions } from '../../open.js';
import type { Forest } from '../../runtime/tree/node.js';
import { type Hint, hintFor, type LedgerFlags, ledgerOf } from '../ledger.js';
import { Screen } from '../terminal/screen.js';
import type { Inputs } from './asker.js';
import { onStopSignals } from './signals.js';
import { loggerOn, Watcher } from './watcher.js';

export interface Place {
  /** An absolute path, a URL or `:memory:`. */
  ledger: string;
  /** Absent when no other process can reach the ledger. */
  hint: Hint | undefined;
  screen: Screen;
}

export interface Stage extends Place {
  runtime: Runtime;
  services: Forest;
  watcher: Watcher;
}

/** How a command differs from `rookery run`. */
export interface Manner extends Inputs {
  json?: boolean;
  /** Is called first for each signal. Returns true if it has handled the signal. */
  takes?(signal: NodeJS.Signals): boolean;
  onStop?(): void;
}

/** For before the process changes folder, since a ledger's path is from where the command was typed. */
export function placeOf(flags: LedgerFlags): Place {
  const target = ledgerOf(flags);
  const screen = new Screen();
  screen.captureConsole();
  return { ledger: fileOf(target) ?? target, hint: target === ':memory:' ? undefined : hintFor(flags), screen };
}

export async function onStage<T>(
  place: Place,
  options: RuntimeOptions,
  manner: Manner,
  use: (stage: Stage) => Promise<T>,
): Promise<T> {
  const { ledger, screen, hint } = place;
  const logger = options.logger ?? (process.env.ROOKERY_LOG ? undefined : loggerOn(screen));
  const { runtime, services } = await openRuntime({ ...options, ledger, logger });
  const watcher = new Watcher(services, screen, hint, manner);
  const onStop = () => {
    void watcher.asker.dismiss();
    manner.onStop?.();
  };
  const unwatch = onStopSignals(runtime, screen, onStop, manner.takes);
  try {
    return await use({ ...place, runtime, services, watcher });
  } finally {
    await watcher.finish();
    await runtime.close();
    unwatch();
  }
}
