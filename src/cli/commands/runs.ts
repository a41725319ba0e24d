import { type Command, Option } from 'commander';
import type { RunFilter } from '../../ledger/views.js';
import { wholeNumber } from '../flags.js';
import { type LedgerFlags, ledgerOption, withLedger } from '../ledger.js';
import { err, outJson, outLines } from '../terminal/streams.js';

interface Flags extends RunFilter, LedgerFlags {
  limit: number;
  json?: boolean;
}

export function runs(program: Command): void {
  program
    .command('runs')
    .description('list runs, newest first')
    .option('--status <status>', 'only those with this status, such as running, interrupted or completed')
    .addOption(
      new Option('--outcome <outcome>', 'only those with this worst outcome').choices(['ok', 'degraded', 'failed']),
    )
    .option('--search <text>', 'only those whose id, model or task holds this text')
    .option('--limit <n>', 'how many to list', wholeNumber(1, 9_999), 20)
    .option('--offset <n>', 'how many to skip', wholeNumber(0))
    .addOption(ledgerOption())
    .option('--json', 'write a JSON array')
    .action(async ({ ledger, json, limit, ...filter }: Flags) => {
      const found = await withLedger({ ledger }, (handle) => handle.call('runs', { ...filter, limit: limit + 1 }));
      const page = found.slice(0, limit);
      if (json) outJson(page);
      else if (page.length === 0) err('There are no such runs.\n');
      else outLines((await import('../views/runs.js')).runsTable(page));
      if (found.length > limit) err(`There are more: add --offset ${(filter.offset ?? 0) + limit}.\n`);
    });
}
