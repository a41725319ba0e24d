import type { Command } from 'commander';
import { refuse } from '../../core/check.js';
import { checkName, runIdOf } from '../../core/ids.js';
import { hintFor, type LedgerFlags, ledgerOption, withLedger } from '../ledger.js';
import { followUpWords } from '../run/record.js';
import { err, out } from '../terminal/streams.js';
import { oneLine } from '../terminal/text.js';

interface Flags extends LedgerFlags {
  before?: string;
}

export function fork(program: Command): void {
  program
    .command('fork')
    .description("copy a run's or a conversation's history into a new one, and print its id")
    .argument('<run>')
    .argument('[new]', "the new id, which for a conversation follows the agent's name (default: generated)")
    .option('--before <task>', 'leave out this task and all after it; `rookery show` gives the ids')
    .addOption(ledgerOption())
    .action((runId: string, name: string | undefined, flags: Flags) => {
      const { before } = flags;
      if (runId !== runIdOf(runId)) refuse(`${runId} is part of a run: fork ${runIdOf(runId)} instead.`);
      if (before !== undefined) checkName(before, '--before');
      return withLedger(flags, async (ledger) => {
        const { forkRun } = await import('../../agents/fork.js');
        const { source, id } = await forkRun(ledger, { runId, name, before });
        out(`${oneLine(id)}\n`);
        const words = followUpWords({ ...source, id });
        if (words) err(`To go on: ${hintFor(flags)(...words)}\n`);
      });
    });
}
