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
  out?: string;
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
    .option('--map <file>', 'a job for each row of a CSV, TSV, JSON Lines or JSON file; - reads JSON Lines from stdin')
    .option('--key <field>', 'the column that names the job of each row (default: its position)')
    .addOption(new Option('--out <file>', 'write the rows with their results, as map does').conflicts('detach'))
    .option('--id <run>', 'a name for the run (default: generated)')
    .option('--budget <dollars>', 'pause before all the jobs together could spend more', dollars)
    .option('--budget-tokens <n>', 'the same, in tokens', wholeNumber(0))
    .option('--detach', "print the run's id, and do not wait")
    .addOption(ledgerOption())
    .option('--json', 'write events and results to stdout as JSON Lines')
    .action(async (agent: string, words: string[], flags: Flags) => {
      const { input, map, key, out, id: runId, budget: usd, budgetTokens: tokens } = flags;
      if (runId !== undefined) checkRunId(runId, '--id');
      if (words.length > 0 && (input ?? map) !== undefined) refuse('Give only one of a task, --input and --map.');
      if (key !== undefined && map === undefined) refuse('--key needs --map.');
      if (out !== undefined && map === undefined) refuse('--out needs --map.');
      const budget = (usd ?? tokens) === undefined ? undefined : { usd, tokens };
      if (map !== undefined) {
        const { submitRows } = await import('../fleet/rows.js');
        return submitRows(agent, map, flags, { runId, budget });
      }
      const { parseJson } = await import('../rows/json.js');
      const { follow } = await import('../fleet/follow.js');
      const inputs = [input === undefined ? await taskFrom(words) : parseJson(input, '--input')];
      await follow(flags, (queue) => queue.map(agent, inputs, { runId, budget }));
    });
}
