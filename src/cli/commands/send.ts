import type { Command } from 'commander';
import { refuse } from '../../core/check.js';
import { RookeryError } from '../../core/errors.js';
import { runIdOf } from '../../core/ids.js';
import { hintFor, idFor, type LedgerFlags, ledgerOption, withLedger } from '../ledger.js';
import { followUpWords, recordIn } from '../run/record.js';
import { err, out } from '../terminal/streams.js';
import { oneLine } from '../terminal/text.js';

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
        const run = await ledger.call('inspect', { runId: runIdOf(id), limit: 1 });
        const status = run.nodes.find((node) => node.id === nodeId)?.status;
        const followUp = hintFor(flags)(...(followUpWords(run) ?? []));
        // A program may call any engine again. The command line calls only the lead, and only with a new task.
        if (status === 'completed' && recordIn(run)) {
          const advice = `To follow up: ${followUp}`;
          throw new RookeryError('engine_stopped', `${id} has completed, so it would never see the message. ${advice}`);
        }
        await ledger.call('send', { nodeId, text });
        const when = status === 'running' ? 'in its next request' : 'when it next runs';
        out(`${oneLine(id)} will see the message ${when}.\n`);
        if (run.agent && status !== 'running') err(`A message wakes no conversation. For a reply: ${followUp}\n`);
      }),
    );
}
