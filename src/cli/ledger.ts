import { Option } from 'commander';
import type { LedgerHandle } from '../ledger/open.js';
import { checkLedger, defaultLedger } from '../ledger/target.js';

export interface LedgerFlags {
  ledger?: string;
}

export function ledgerOption(): Option {
  return new Option(
    '--ledger <path|url>',
    'a file or a postgres:// URL (default: $ROOKERY_LEDGER, or .rookery/ledger.db)',
  );
}

export function ledgerOf({ ledger }: LedgerFlags): string {
  const target = ledger ?? defaultLedger();
  checkLedger(target, ledger === undefined ? 'ROOKERY_LEDGER' : '--ledger');
  return target;
}

/** Opens a ledger that must already exist, for as long as `use` takes. Other processes may be writing to it. */
export async function withLedger<T>(flags: LedgerFlags, use: (ledger: LedgerHandle) => Promise<T>): Promise<T> {
  const { openLedger } = await import('../ledger/open.js');
  const ledger = await openLedger(ledgerOf(flags), { thread: false, create: false });
  try {
    return await use(ledger);
  } finally {
    await ledger.close();
  }
}
