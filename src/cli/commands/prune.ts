import type { Command } from 'commander';
import { refuse } from '../../core/check.js';
import { duration } from '../flags.js';
import { type LedgerFlags, ledgerOf, ledgerOption, withLedger } from '../ledger.js';
import { dropSnapshots } from '../snapshots.js';
import { outJson, outLines } from '../terminal/streams.js';
import { oneLine } from '../terminal/text.js';

interface Flags extends LedgerFlags {
  olderThan?: number;
  dryRun?: boolean;
  force?: boolean;
  json?: boolean;
}

export function prune(program: Command): void {
  program
    .command('prune')
    .description('delete one run, or all that ended long enough ago')
    .argument('[run]')
    .option('--older-than <age>', 'the runs that have not changed for this long, such as 12h or 30d', duration)
    .option('--dry-run', 'only say what would be deleted')
    .option('--force', 'delete live runs, and those that can be continued, too')
    .addOption(ledgerOption())
    .option('--json', 'write what was deleted and kept as JSON')
    .action(async (runId: string | undefined, flags: Flags) => {
      const { olderThan: olderThanMs, dryRun, force } = flags;
      if ((runId === undefined) === (olderThanMs === undefined))
        refuse('Give either a run or --older-than, such as 30d.');
      const which = olderThanMs === undefined ? { runId: runId as string } : { olderThanMs };
      const result = await withLedger(flags, (ledger) => ledger.call('prune', { ...which, dryRun, force }));
      if (!dryRun) for (const id of result.pruned) await dropSnapshots(ledgerOf(flags), id);
      if (flags.json) return outJson(result);
      const lines = [
        ...result.pruned.map((id) => `${dryRun ? 'Would delete' : 'Deleted'} ${oneLine(id)}`),
        ...result.skipped.map(({ runId: id, why }) => `Kept ${oneLine(id)}, which is ${why}`),
      ];
      outLines(lines.length > 0 ? lines : ['No run is that old.']);
    });
}
