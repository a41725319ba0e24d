import type { Command } from 'commander';
import { type LedgerFlags, ledgerOption } from '../ledger.js';
import { withHistory } from '../snapshots.js';
import { out } from '../terminal/streams.js';
import { safe } from '../terminal/text.js';

export function diff(program: Command): void {
  program
    .command('diff')
    .description('show what a run changed in its workspace')
    .argument('<run>')
    .addOption(ledgerOption())
    .action(async (runId: string, flags: LedgerFlags) => {
      const patch = await withHistory(flags, runId, (history) => history.diff());
      // A file or a pipe gets the exact bytes, or the patch would not apply.
      if (patch) out(process.stdout.isTTY ? safe(String(patch)) : patch);
    });
}
