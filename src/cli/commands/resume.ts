import type { Command } from 'commander';
import { refuse } from '../../core/check.js';
import { runIdOf } from '../../core/ids.js';
import type { Budget } from '../../core/usage.js';
import { isSubmitted } from '../../ledger/jobs.js';
import { dollarsOrNone, shellOption, wholeNumber } from '../flags.js';
import { hintFor, type LedgerFlags, ledgerOption, noSuchRun, withLedger } from '../ledger.js';
import { batchIn } from '../rows/record.js';
import { topUpOf } from '../run/budget.js';
import { type EngineFlags, recall } from '../run/record.js';
import { out } from '../terminal/streams.js';
import { oneLine } from '../terminal/text.js';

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
      const topUp = topUpOf(root?.budget, { budget: usd, budgetTokens: tokens });
      if (root?.agent) return resumeConversation(id, root.agent, { ledger }, topUp, changes);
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
      if (!known) throw noSuchRun(id);
      const task =
        known.task ?? refuse(`${id} ended before its latest task was recorded: give it with run --continue.`);
      // The recorded budget stays as it was first given, which is how the ledger knows to keep a later top-up.
      const record = { ...known.record, flags: { ...known.record.flags, ...changes } };
      const { runSession } = await import('../run/session.js');
      await runSession({ id, ledger, json, task, record, topUp, baseUrl: changes.baseUrl });
    });
}

/** A conversation goes on by itself, so all that it can need from here is a budget. */
async function resumeConversation(
  id: string,
  agent: string,
  flags: LedgerFlags,
  budget: Budget | undefined,
  changes: object,
) {
  const chat = hintFor(flags)('chat', id);
  if (!budget || Object.keys(changes).length > 0)
    refuse(
      `${id} is a conversation, which goes on by itself wherever ${agent} is served, and only its budget can be changed here. To talk to it: ${chat}`,
    );
  const { changeBudget } = await import('../../runtime/budgets.js');
  await withLedger(flags, (ledger) => changeBudget(ledger, { id, budget }));
  out(`${oneLine(`${id} has its new budget, and goes on wherever ${agent} is served.`)}\nTo follow it: ${chat}\n`);
}
