import type { Command } from 'commander';
import { checkRunId } from '../../core/ids.js';
import { type LedgerFlags, ledgerOption } from '../ledger.js';
import { withEngineFlags } from '../run/engine-flags.js';
import { type EngineFlags, recordOf } from '../run/record.js';
import { taskFrom } from '../run/task.js';

interface Flags extends EngineFlags, LedgerFlags {
  id?: string;
  continue?: boolean;
  json?: boolean;
}

export function run(program: Command): void {
  const command = program
    .command('run')
    .description('give a task to a lead engine, which may delegate parts of it')
    .usage('[options] [--continue [run]] [task...]')
    .argument('[task...]', 'what to do; - or no task reads stdin')
    .option('--continue', 'give the task to a run as a follow-up (default: the latest that began in this folder)');
  withEngineFlags(command)
    .option('--id <run>', 'a name for the run (default: generated)')
    .addOption(ledgerOption())
    .option('--json', 'write events to stdout as JSON Lines')
    .action(async (words: string[], { id, ledger, json, continue: followsUp, ...flags }: Flags) => {
      if (id !== undefined) checkRunId(id, '--id');
      if (followsUp) return (await import('../run/follow-up.js')).followUp(id, words, flags, { ledger, json });
      const task = await taskFrom(words);
      const { runSession } = await import('../run/session.js');
      await runSession({ id, ledger, json, task, record: recordOf(task, flags), baseUrl: flags.baseUrl });
    });
}
