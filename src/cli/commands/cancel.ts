import type { Command } from 'commander';
import { idFor, type LedgerFlags, ledgerOption, withLedger } from '../ledger.js';
import { out } from '../terminal/streams.js';
import { oneLine } from '../terminal/text.js';

export function cancel(program: Command): void {
  program
    .command('cancel')
    .description('end the work of a run, or of one engine and all below it')
    .argument('<id>', 'a run, or an engine, as in run/child')
    .addOption(ledgerOption())
    .action(async (id: string, flags: LedgerFlags) => {
      const { signalled, cancelled } = await withLedger(flags, async (ledger) =>
        ledger.call('cancel', { id: await idFor(ledger, id) }),
      );
      if (signalled > 0) out(`The process that runs ${oneLine(id)} has been told to cancel it.\n`);
      else out(`${oneLine(id)} ${cancelled > 0 ? 'is cancelled' : 'has no unfinished work'}.\n`);
    });
}
