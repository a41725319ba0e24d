// `rookery run --continue`: a new task for a run that the ledger knows.
import { refuse } from '../../core/check.js';
import { hintFor, type LedgerFlags, withLedger } from '../ledger.js';
import { err } from '../terminal/streams.js';
import { oneLine } from '../terminal/text.js';
import { runAndWords } from './choose.js';
import { takeUp } from './continued.js';
import type { EngineFlags } from './record.js';
import { runSession } from './session.js';
import { textFrom } from './task.js';

export async function followUp(
  named: string | undefined,
  given: string[],
  flags: EngineFlags,
  output: LedgerFlags & { json?: boolean },
): Promise<void> {
  const [id, words, session] = await withLedger(output, async (ledger) => {
    const [id, words] = named === undefined ? await runAndWords(ledger, given) : [named, given];
    return [id, words, await takeUp(ledger, id, flags, hintFor(output))] as const;
  });
  const task =
    (await textFrom(words, 'follow-up')) ||
    refuse(`Give a follow-up for ${id}, or pipe one in. To finish its last task: ${hintFor(output)('resume', id)}`);
  err(`Continuing ${oneLine(id)}.\n`);
  await runSession({ ...output, ...session, task, followsUp: true });
}
