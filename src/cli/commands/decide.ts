import type { Command } from 'commander';
import { isRecord, refuse } from '../../core/check.js';
import { RookeryError } from '../../core/errors.js';
import type { LedgerHandle } from '../../ledger/open.js';
import type { ApprovalDecision } from '../../ledger/waits.js';
import { reportError } from '../exit.js';
import { knownId, type LedgerFlags, ledgerOption, withLedger } from '../ledger.js';
import { out } from '../terminal/streams.js';
import { oneLine } from '../terminal/text.js';

interface Flags extends LedgerFlags {
  all?: string;
  args?: string;
}

const ALL = ['--all <run>', 'every call of this run that is waiting now'] as const;

export function approve(program: Command): void {
  program
    .command('approve')
    .description('let calls that wait for approval run')
    .argument('[approval...]', 'their ids, which `rookery waits` gives')
    .option(...ALL)
    .option('--args <json>', "run one call with these arguments in place of all the model's")
    .addOption(ledgerOption())
    .action((ids: string[], flags: Flags) =>
      flags.args === undefined ? decide(ids, { approved: true }, flags) : approveEdited(ids, flags.args, flags),
    );
}

async function approveEdited([id, ...others]: string[], json: string, flags: Flags): Promise<void> {
  if (id === undefined || others.length > 0 || flags.all !== undefined)
    refuse('--args is for one approval: give its id alone.');
  const args = (await import('../rows/json.js')).parseJson(json.trim(), '--args');
  if (!isRecord(args)) refuse('--args must be a JSON object, with all of the arguments.');
  const { decisionsOn } = await import('../../runtime/decisions.js');
  await withLedger(flags, (ledger) => decisionsOn(ledger).approve(id, { args }));
  out(`${oneLine(id)} is approved, with those arguments.\n`);
}

export function deny(program: Command): void {
  program
    .command('deny')
    .description('refuse calls that wait for approval')
    .usage('[options] [approval...] [reason...]')
    .argument('[words...]', 'their ids, which `rookery waits` gives, and then what the model is told')
    .option(...ALL)
    .addOption(ledgerOption())
    .action((words: string[], flags: Flags) => {
      const isId = (word: string, index: number) => word.startsWith('ap-') || (index === 0 && flags.all === undefined);
      const count = [...words.map(isId), false].indexOf(false);
      const reason = words.slice(count).join(' ').trim() || undefined;
      return decide(words.slice(0, count), { approved: false, reason }, flags);
    });
}

async function decide(given: string[], decision: ApprovalDecision, flags: Flags): Promise<void> {
  const { all } = flags;
  if (all === undefined && given.length === 0) refuse('Give the ids of the approvals, or --all and a run.');
  if (all !== undefined && given.length > 0) refuse('Give the ids of the approvals or --all, not both.');
  await withLedger(flags, async (ledger) => {
    const ids = all === undefined ? given : await pendingIn(ledger, all);
    if (ids.length === 0) out(`${oneLine(`Nothing in ${all} is waiting for approval.`)}\n`);
    // One that cannot be decided does not hold up the others.
    for (const id of new Set(ids)) await decideOne(ledger, id, decision).catch(reportError);
  });
}

async function pendingIn(ledger: LedgerHandle, name: string): Promise<string[]> {
  const runId = await knownId(ledger, name);
  return (await ledger.call('approvals', { runId })).filter(({ status }) => status === 'pending').map(({ id }) => id);
}

async function decideOne(ledger: LedgerHandle, id: string, decision: ApprovalDecision): Promise<void> {
  const { approved, fresh } = await ledger.call('decide', { id, ...decision });
  const said = `${id} ${fresh ? 'is' : 'has already been'} ${approved ? 'approved' : 'denied'}.`;
  if (approved !== decision.approved) throw new RookeryError('already_decided', said);
  out(`${oneLine(said)}\n`);
}
