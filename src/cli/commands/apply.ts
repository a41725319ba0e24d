import type { Command } from 'commander';
import { refuse } from '../../core/check.js';
import { describeError } from '../../core/errors.js';
import { pathOf, runIdOf } from '../../core/ids.js';
import { plural } from '../../core/text.js';
import { EXIT } from '../exit.js';
import { type LedgerFlags, ledgerOption } from '../ledger.js';
import { copyIn, withStore } from '../snapshots.js';
import { err, outLines } from '../terminal/streams.js';
import { oneLine } from '../terminal/text.js';
import { fileLines } from '../views/changes.js';

export function apply(program: Command): void {
  program
    .command('apply')
    .description("merge the changes of isolated engines into their parents' folders, in the order given")
    .argument('<engine...>', 'engines of one run, as in run/child')
    .addOption(ledgerOption())
    .action(async (ids: string[], flags: LedgerFlags) => {
      const [runId = '', other] = new Set(ids.map(runIdOf));
      if (other !== undefined) refuse(`Name engines of one run, not of both ${runId} and ${other}.`);
      await withStore(flags, runId, { changes: true }, async (store, ledger) => {
        // A wrong id is found before anything is changed.
        for (const copy of await Promise.all(ids.map((id) => copyIn(store, ledger, id)))) {
          const name = oneLine(pathOf(copy.engineId));
          try {
            const changes = await copy.apply();
            const where = copy.isNested ? " to its parent's copy" : '';
            const head = `Applied ${name}${where}: ${plural(changes.length, 'file')}`;
            outLines(changes.length > 0 ? [head, ...fileLines(changes, true)] : [`${name} has nothing more to apply.`]);
          } catch (error) {
            const { code, message } = describeError(error);
            if (code !== 'merge_conflict') throw error;
            err(`rookery: ${name} was not applied. ${oneLine(message)}\n`);
            process.exitCode = EXIT.other;
          }
        }
      });
    });
}
