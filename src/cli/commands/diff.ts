import type { Command } from 'commander';
import { runIdOf } from '../../core/ids.js';
import { type LedgerFlags, ledgerOption } from '../ledger.js';
import { copyIn, historiesIn, withStore } from '../snapshots.js';
import { out } from '../terminal/streams.js';
import { safe } from '../terminal/text.js';

export function diff(program: Command): void {
  program
    .command('diff')
    .description('show what a run changed in its workspace, or an isolated engine in its copy')
    .argument('<id>', 'a run, or an engine, as in run/child')
    .addOption(ledgerOption())
    .action(async (id: string, flags: LedgerFlags) => {
      const patch = await withStore(flags, runIdOf(id), { changes: false }, async (store, ledger) => {
        const parts = id === runIdOf(id) ? await historiesIn(store, id) : [await copyIn(store, ledger, id)];
        return Buffer.concat(await Promise.all(parts.map((part) => part.diff())));
      });
      // A file or a pipe gets the exact bytes, or the patch would not apply.
      out(process.stdout.isTTY ? safe(String(patch)) : patch);
    });
}
