import { RookeryError } from '../../core/errors.js';

/** Aborts at Ctrl-C and its like, so that what has been measured can be reported and the ledger removed. */
export function stopOnSignals(message: () => string): AbortSignal {
  const stopping = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'])
    process.on(signal, () => stopping.abort(new RookeryError('cancelled', message())));
  return stopping.signal;
}
