import type { Command } from 'commander';
import { type LedgerFlags, ledgerOption } from '../ledger.js';
import { historiesIn, withStore } from '../snapshots.js';
import { outLines } from '../terminal/streams.js';
import { oneLine } from '../terminal/text.js';

export function undo(program: Command): void {
  program
    .command('undo')
    .description('take back what a run changed in its workspace, and keep what you have changed since')
    .argument('<run>')
    .addOption(ledgerOption())
    .action(async (runId: string, flags: LedgerFlags) => {
      const lines: string[] = [];
      await withStore(flags, runId, { changes: true }, async (store) => {
        for (const history of await historiesIn(store, runId))
          for (const { path, to } of await history.undo())
            lines.push(`${to ? 'Restored' : 'Deleted'} ${oneLine(path)}`);
      });
      outLines(lines.length > 0 ? lines : ['There is nothing to undo.']);
    });
}
