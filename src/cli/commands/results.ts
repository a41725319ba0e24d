import type { Command } from 'commander';
import { refuse } from '../../core/check.js';
import { someOf } from '../flags.js';
import { type LedgerFlags, ledgerOption, noSuchRun, withLedger } from '../ledger.js';
import type { RowOutcome } from '../rows/output.js';
import { batchIn } from '../rows/record.js';

interface Flags extends LedgerFlags {
  outcome?: RowOutcome[];
  out?: string;
}

export function results(program: Command): void {
  program
    .command('results')
    .description("write a batch's rows with their answers, even while it runs")
    .argument('<run>')
    .option(
      '--outcome <outcomes>',
      'only these rows: ok, degraded, failed or pending, between commas',
      someOf('ok', 'degraded', 'failed', 'pending'),
    )
    .option('--out <file>', 'a .csv, .tsv or .jsonl file (default: JSON Lines on stdout)')
    .addOption(ledgerOption())
    .action((id: string, { out, outcome: outcomes, ...flags }: Flags) =>
      withLedger(flags, async (ledger) => {
        const run = await ledger.call('node', { id });
        if (!run) throw noSuchRun(id);
        if (run.kind !== 'group') refuse(`${id} is not a batch: \`rookery show\` reads it.`);
        const { checkOut, storedRows, writeResults } = await import('../rows/output.js');
        const record = batchIn(run);
        if (out !== undefined) await checkOut(out, record?.flags.input);
        await writeResults(() => storedRows(ledger, id), { ...record, out, outcomes });
      }),
    );
}
