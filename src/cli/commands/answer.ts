import type { Command } from 'commander';
import { refuse } from '../../core/check.js';
import { runIdOf } from '../../core/ids.js';
import { hintFor, type LedgerFlags, ledgerOption, withLedger } from '../ledger.js';
import { recordIn } from '../run/record.js';
import { textFrom } from '../run/task.js';
import { err, out } from '../terminal/streams.js';
import { oneLine } from '../terminal/text.js';

interface Flags extends LedgerFlags {
  json?: boolean;
}

export function answer(program: Command): void {
  program
    .command('answer')
    .description('answer a question, or any other wait for a value')
    .argument('<wait>', 'its id, which `rookery waits` gives')
    .argument('[value...]', "text, or what the wait's schema asks for; - or no value reads stdin")
    .option('--json', 'take the value as JSON')
    .addOption(ledgerOption())
    .action(async (id: string, words: string[], flags: Flags) => {
      const text =
        (await textFrom(words, 'answer')) || refuse("Give the answer after the wait's id, or pipe it in with -.");
      const [{ parseJson }, { answerIn }, { decisionsOn }] = await Promise.all([
        import('../rows/json.js'),
        import('../../runtime/answers.js'),
        import('../../runtime/decisions.js'),
      ]);
      const exact = flags.json ? parseJson(text.trim(), 'The answer') : undefined;
      await withLedger(flags, async (ledger) => {
        const wait = await ledger.call('findWait', { id });
        await decisionsOn(ledger).answer(id, flags.json ? exact : await answerIn(text, wait?.schema));
        out(`${oneLine(id)} ${wait?.resolution ? 'has already had that answer' : 'is answered'}.\n`);
        const run = wait && (await ledger.call('run', { runId: runIdOf(wait.nodeId) }));
        if (run?.status === 'interrupted' && recordIn(run))
          err(`No process is running ${oneLine(run.id)}. To go on: ${hintFor(flags)('resume', run.id)}\n`);
      });
    });
}
