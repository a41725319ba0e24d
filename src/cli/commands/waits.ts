import type { Command } from 'commander';
import { wholeNumber } from '../flags.js';
import { hintFor, knownId, type LedgerFlags, ledgerOption, withLedger } from '../ledger.js';
import { paintFor } from '../terminal/paint.js';
import { err, outJson, outLines } from '../terminal/streams.js';
import { oneLine } from '../terminal/text.js';

interface Flags extends LedgerFlags {
  limit: number;
  offset?: number;
  json?: boolean;
}

export function waits(program: Command): void {
  program
    .command('waits')
    .description('list the open approvals, questions and sleeps, oldest first, and how to end each')
    .argument('[run]', 'a run, or an engine, as in run/child (default: every run)')
    .option('--limit <n>', 'how many to list', wholeNumber(1, 9_999), 100)
    .option('--offset <n>', 'how many to skip', wholeNumber(0))
    .addOption(ledgerOption())
    .option('--json', 'write a JSON array')
    .action((given: string | undefined, flags: Flags) =>
      withLedger(flags, async (ledger) => {
        const { limit, offset = 0 } = flags;
        const { waitLines, withSchemas } = await import('../views/waits.js');
        const id = given === undefined ? undefined : await knownId(ledger, given);
        const found = await ledger.call('waits', { id, limit: limit + 1, offset });
        const page = await withSchemas(ledger, found.slice(0, limit));
        const [hint, paint] = [hintFor(flags), paintFor(process.stdout)];
        if (flags.json) outJson(page);
        else if (page.length === 0) err(`Nothing ${given === undefined ? '' : `in ${oneLine(given)} `}is waiting.\n`);
        else outLines(page.flatMap((wait) => ['', ...waitLines(wait, hint, paint)]).slice(1));
        if (found.length > limit) err(`There are more: add --offset ${offset + limit}.\n`);
      }),
    );
}
