import { type Command, Option } from 'commander';
import { refuse } from '../../core/check.js';
import { checkRunId } from '../../core/ids.js';
import { dollars, wholeNumber } from '../flags.js';
import { type LedgerFlags, ledgerOption } from '../ledger.js';
import { taskFrom } from '../run/task.js';

interface Flags extends LedgerFlags {
  input?: string;
  map?: string;
  key?: string;
  id?: string;
  budget?: number;
  budgetTokens?: number;
  detach?: boolean;
  json?: boolean;
}

export function submit(program: Command): void {
  program
    .command('submit')
    .description('give a task, or many, to the workers that serve an agent')
    .argument('<agent>', "its name in the workers' config file")
    .argument('[task...]', 'what to do; - or no task reads stdin')
    .addOption(new Option('--input <json>', 'a JSON value in place of the task').conflicts('map'))
    .option('--map <file>', 'a job for each line of a JSON Lines file; - reads stdin')
    .option('--key <field>', 'the field that names the job of each line (default: its position)')
    .option('--id <run>', 'a name for the run (default: generated)')
    .option('--budget <dollars>', 'pause before all the jobs together could spend more', dollars)
    .option('--budget-tokens <n>', 'the same, in tokens', wholeNumber(0))
    .option('--detach', "print the run's id, and do not wait")
    .addOption(ledgerOption())
    .option('--json', 'write events and results to stdout as JSON Lines')
    .action(async (agent: string, words: string[], flags: Flags) => {
      const { input, map, key, id: runId, budget: usd, budgetTokens: tokens } = flags;
      if (runId !== undefined) checkRunId(runId, '--id');
      if (words.length > 0 && (input ?? map) !== undefined) refuse('Give only one of a task, --input and --map.');
      if (key !== undefined && map === undefined) refuse('--key needs --map.');
      const budget = (usd ?? tokens) === undefined ? undefined : { usd, tokens };
      const { fieldOf, jsonLines, parseJson } = await import('../fleet/inputs.js');
      const { follow } = await import('../fleet/follow.js');
      const inputs =
        map === undefined
          ? [input === undefined ? await taskFrom(words) : parseJson(input, '--input')]
          : jsonLines(map);
      const options = { runId, budget, key: key === undefined ? undefined : fieldOf(key) };
      await follow({ ...flags, table: map !== undefined }, (queue) => queue.map(agent, inputs, options));
    });
}
