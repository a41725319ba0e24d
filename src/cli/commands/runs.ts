import type { Command } from 'commander';
import { type LedgerFlags, ledgerOption, withLedger } from '../ledger.js';
import { outJson } from '../terminal/streams.js';

export function runs(program: Command): void {
  program
    .command('runs')
    .description('list runs, newest first')
    .addOption(ledgerOption())
    .action(async (flags: LedgerFlags) => {
      outJson(await withLedger(flags, (ledger) => ledger.call('runs', {})));
    });
}
