import type { Command } from 'commander';
import { RookeryError } from '../../core/errors.js';
import { type LedgerFlags, ledgerOption } from '../ledger.js';
import { withHistory } from '../snapshots.js';
import { outLines } from '../terminal/streams.js';
import { oneLine } from '../terminal/text.js';

export function undo(program: Command): void {
  program
    .command('undo')
    .description('take back what a run changed in its workspace, and keep what you have changed since')
    .argument('<run>')
    .addOption(ledgerOption())
    .action(async (runId: string, flags: LedgerFlags) => {
      const undone = await withHistory(flags, runId, (history, isLive) => {
        if (isLive) throw new RookeryError('run_live', `${runId} is still running: cancel it, or wait for it to end.`);
        return history.undo();
      });
      const lines = undone?.map(({ path, to }) => `${to ? 'Restored' : 'Deleted'} ${oneLine(path)}`) ?? [];
      outLines(lines.length > 0 ? lines : ['There is nothing to undo.']);
    });
}
