import type { Command } from 'commander';
import { refuse } from '../../core/check.js';
import { describeError, RookeryError } from '../../core/errors.js';
import { runIdOf } from '../../core/ids.js';
import { hintFor, idFor, type LedgerFlags, ledgerOption, withLedger } from '../ledger.js';
import { followUpWords } from '../run/record.js';
import { err, out } from '../terminal/streams.js';
import { oneLine } from '../terminal/text.js';

const WHEN = {
  next_request: 'in its next request',
  next_run: 'when it next runs',
  next_prompt: 'when it next runs, after the prompt of that task',
};

export function send(program: Command): void {
  program
    .command('send')
    .description('give an engine a message, which it sees in its next request')
    .argument('<engine>', 'a run, for its lead, or an engine, as in run/child')
    .argument('<message...>')
    .addOption(ledgerOption())
    .action((id: string, words: string[], flags: LedgerFlags) =>
      withLedger(flags, async (ledger) => {
        const text = words.join(' ');
        if (text.trim() === '') refuse('The message is empty.');
        const nodeId = await idFor(ledger, id);
        const run = await ledger.call('run', { runId: runIdOf(id) });
        const next = followUpWords(run);
        const followUp = next && hintFor(flags)(...next);
        const when = await ledger.call('steer', { nodeId, text }).catch((error) => {
          const { code, message } = describeError(error);
          if (code !== 'engine_stopped' || !followUp) throw error;
          throw new RookeryError('engine_stopped', `${message} To follow up: ${followUp}`);
        });
        out(`${oneLine(id)} will see the message ${WHEN[when ?? 'next_run']}.\n`);
        if (run.agent && when !== 'next_request') err(`A message wakes no conversation. For a reply: ${followUp}\n`);
      }),
    );
}
