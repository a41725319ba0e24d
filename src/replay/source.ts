// Finds a recording: in a ledger, or in a file that `rookery export` wrote.

import type { LedgerHandle } from '../ledger/open.js';
import { openLedger } from '../ledger/open.js';
import type { Recording } from '../ledger/recording.js';
import type { Store } from '../ledger/store.js';
import { readExport } from './file/read.js';

/** A run's id has no slash, and seldom this ending. */
export function isFile(source: string | URL): boolean {
  return source instanceof URL || /[/\\]|\.jsonl$/i.test(source);
}

/** Opens the ledger when it is first needed, and writes nothing to it. */
export function sourcesIn(target: string | URL | Store) {
  let opening: Promise<LedgerHandle> | undefined;
  const ledger = () => {
    opening ??= openLedger(target, { thread: false, create: false, upgrade: false });
    return opening;
  };
  return {
    ledger,
    read: async (source: string | URL): Promise<Recording> =>
      isFile(source) ? readExport(source) : (await ledger()).call('recording', { runId: source as string }),
    [Symbol.asyncDispose]: async () =>
      void (await opening?.then(
        (opened) => opened.close(),
        () => {},
      )),
  };
}
