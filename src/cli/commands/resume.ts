import type { Command } from 'commander';
import { refuse } from '../../core/check.js';
import { RookeryError } from '../../core/errors.js';
import { runIdOf } from '../../core/ids.js';
import { isSubmitted } from '../../ledger/jobs.js';
import { dollarsOrNone, shellOption, wholeNumber } from '../flags.js';
import { type LedgerFlags, ledgerOption, withLedger } from '../ledger.js';
import { batchIn } from '../rows/record.js';
import { type EngineFlags, recall } from '../run/record.js';

interface Flags
  extends Pick<EngineFlags, 'model' | 'baseUrl' | 'maxRounds' | 'shell' | 'budget' | 'budgetTokens'>,
    LedgerFlags {
  json?: boolean;
}

export function resume(program: Command): void {
  program
    .command('resume')
    .description('continue a run with the flags and config file that it recorded')
    .argument('<run>')
    .option('--budget <dollars>', 'a new total, against which what has been spent still counts, or none', dollarsOrNone)
    .option('--budget-tokens <n>', 'the same, in tokens', wholeNumber(0))
    .option('--max-rounds <n>', 'a new limit on model calls for each engine', wholeNumber(0))
    .option('--model <name>', 'go on with another model')
    .option('--base-url <url>', 'go on with another model server')
    .addOption(shellOption('go on with another policy for commands'))
    .addOption(ledgerOption())
    .option('--json', 'write events to stdout as JSON Lines')
    .action(async (id: string, { ledger, json, budget: usd, budgetTokens: tokens, ...changes }: Flags) => {
      if (id !== runIdOf(id)) refuse(`${id} is part of a run: resume ${runIdOf(id)} instead.`);
      const root = await withLedger({ ledger }, (handle) => handle.call('node', { id }));
      // A limit that no flag names stays as it is. The default gives way to any that is named.
      const kept = root?.budget?.isDefault ? undefined : root?.budget;
      const budget = { usd: usd === 'none' ? undefined : (usd ?? kept?.usd), tokens: tokens ?? kept?.tokens };
      const topUp = (usd ?? tokens) === undefined ? undefined : budget;
      if (isSubmitted(root)) {
        const { resumeSubmitted } = await import('../fleet/resume.js');
        return resumeSubmitted(id, { ledger, json }, topUp, changes);
      }
      if (batchIn(root)) {
        if (json) refuse(`${id} is a batch, which has no --json: its results are written as they were at its start.`);
        const { runBatch } = await import('../rows/session.js');
        return runBatch({ id, ledger, flags: { ...changes, budget: usd, budgetTokens: tokens } });
      }
      const known = await withLedger({ ledger }, (handle) => recall(handle, id));
      if (!known) throw new RookeryError('not_found', `There is no run named ${id}: \`rookery runs\` lists them.`);
      const task = known.task ?? refuse(`${id} ended before its task was recorded: run it again.`);
      // The recorded budget stays as it was first given, which is how the ledger knows to keep a later top-up.
      const record = { ...known.record, flags: { ...known.record.flags, ...changes } };
      const { runSession } = await import('../run/session.js');
      await runSession({ id, ledger, json, task, record, topUp, baseUrl: changes.baseUrl });
    });
}
