import type { Command } from 'commander';
import { RookeryError } from '../../core/errors.js';
import type { Decision } from '../../ledger/protocol.js';
import { type LedgerFlags, ledgerOption, withLedger } from '../ledger.js';
import { out } from '../terminal/streams.js';
import { oneLine } from '../terminal/text.js';

const APPROVAL = 'its id, which `rookery show` gives';

export function approve(program: Command): void {
  program
    .command('approve')
    .description('let a call that waits for approval run')
    .argument('<approval>', APPROVAL)
    .addOption(ledgerOption())
    .action((id: string, flags: LedgerFlags) => decide(id, { approved: true }, flags));
}

export function deny(program: Command): void {
  program
    .command('deny')
    .description('refuse a call that waits for approval')
    .argument('<approval>', APPROVAL)
    .argument('[reason...]', 'what the model is told')
    .addOption(ledgerOption())
    .action((id: string, words: string[], flags: LedgerFlags) =>
      decide(id, { approved: false, reason: words.join(' ').trim() || undefined }, flags),
    );
}

async function decide(id: string, decision: Decision, flags: LedgerFlags): Promise<void> {
  const { approved, fresh } = await withLedger(flags, (ledger) => ledger.call('decide', { id, ...decision }));
  const said = `${id} ${fresh ? 'is' : 'has already been'} ${approved ? 'approved' : 'denied'}.`;
  if (approved !== decision.approved) throw new RookeryError('already_decided', said);
  out(`${oneLine(said)}\n`);
}
