import type { Command } from 'commander';
import { refuse } from '../../core/check.js';
import { runIdOf } from '../../core/ids.js';
import { deleteRun } from '../../runtime/delete.js';
import { reportError } from '../exit.js';
import { type LedgerFlags, ledgerOf, ledgerOption, withLedger } from '../ledger.js';
import { out } from '../terminal/streams.js';
import { oneLine } from '../terminal/text.js';

export function deleteRuns(program: Command): void {
  program
    .command('delete')
    .description('cancel runs or conversations, and erase them with their snapshots')
    .argument('<run...>')
    .addOption(ledgerOption())
    .action(async (ids: string[], flags: LedgerFlags) => {
      const part = ids.find((id) => id !== runIdOf(id));
      if (part !== undefined) refuse(`${part} is part of a run, and only a whole run can be deleted.`);
      const { RunStores } = await import('../../workspace/snapshots/stores.js');
      await withLedger(flags, async (ledger) => {
        const stores = new RunStores(ledger, ledgerOf(flags));
        // Together, so that a SQLite file is not rewritten for each. One that cannot be deleted does not hold up the others.
        await Promise.all(
          [...new Set(ids)].map((id) =>
            deleteRun({ ledger, stores }, id).then(() => out(`Deleted ${oneLine(id)}\n`), reportError),
          ),
        );
      });
    });
}
