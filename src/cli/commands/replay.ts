import { type Command, Option } from 'commander';
import { dollarsOrNone, wholeNumber } from '../flags.js';
import { ledgerOption } from '../ledger.js';
import type { ReplayFlags } from '../replay/session.js';

export function replay(program: Command): void {
  program
    .command('replay')
    .description('run recorded runs again under new options, with no tool run, and say what changed')
    .argument('[runs...]', 'run ids, or files that export wrote')
    .option('--config <file>', 'a TypeScript or JavaScript file of engine options, or one that names agents')
    .option('--agent <name>', "which of the file's agents to try (default: each conversation's own)")
    .option('--last <n>', "replay that agent's newest conversations", wholeNumber(1, 10_000))
    .option('--model <name>', "a model in place of the file's")
    .option('--recorded', "take the models' replies from the recording too, and report requests that differ")
    .addOption(
      new Option('--budget <dollars>', 'for all the runs together (default: 10; none lifts it)')
        .argParser(dollarsOrNone)
        .conflicts('recorded'),
    )
    .addOption(new Option('--budget-tokens <n>', 'the same, in tokens').argParser(wholeNumber(0)).conflicts('recorded'))
    .option('--concurrency <n>', 'runs at once (default: 8)', wholeNumber(1, 1_000))
    .option('--json', 'print one JSON object')
    .addOption(ledgerOption())
    .addHelpText(
      'after',
      '\nExits 0 if every run is the same, 1 if any differs, 2 if one cannot be replayed, and 3 if the budget ran out.',
    )
    .action(async (runs: string[], flags: ReplayFlags) =>
      (await import('../replay/session.js')).replayRuns(runs, flags),
    );
}
