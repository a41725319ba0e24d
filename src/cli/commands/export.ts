import { createWriteStream } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import type { Command } from 'commander';
import { refuse } from '../../core/check.js';
import { type LedgerFlags, ledgerOf, ledgerOption } from '../ledger.js';
import { flushed, out } from '../terminal/streams.js';

interface Flags extends LedgerFlags {
  out?: string;
}

async function write(runId: string, flags: Flags): Promise<void> {
  if (flags.out !== undefined && !/\.jsonl$/i.test(flags.out)) refuse('--out must name a .jsonl file.');
  const [{ sourcesIn }, { exportLines }, { replayable, refuseUnreplayable }] = await Promise.all([
    import('../../replay/source.js'),
    import('../../replay/file/write.js'),
    import('../../replay/tasks.js'),
  ]);
  await using sources = sourcesIn(ledgerOf(flags));
  const recording = replayable(await (await sources.ledger()).call('recording', { runId }));
  refuseUnreplayable(recording, false);
  if (flags.out !== undefined) return pipeline(exportLines(recording), createWriteStream(flags.out));
  for (const line of exportLines(recording)) {
    out(line);
    await flushed();
  }
}

export function exportRun(program: Command): void {
  program
    .command('export')
    .description('write a run as a file that replay takes, to keep as a test')
    .argument('<run>')
    .option('--out <file>', 'a .jsonl file (default: stdout)')
    .addOption(ledgerOption())
    .action(write);
}
