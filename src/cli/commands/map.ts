import { resolve } from 'node:path';
import { type Command, Option } from 'commander';
import { refuse } from '../../core/check.js';
import { checkRunId } from '../../core/ids.js';
import { dollarsOrNone, someOf, wholeNumber } from '../flags.js';
import { ledgerOption } from '../ledger.js';
import type { BatchFlags } from '../rows/record.js';
import type { BatchSession } from '../rows/session.js';

type Flags = Omit<BatchSession, 'flags'> & Omit<BatchFlags, 'schema'> & { schema?: string };

export function map(program: Command): void {
  program
    .command('map')
    .description('give each row of a file to a model, and write the rows with their answers')
    .argument('[file]', "CSV, TSV, JSON Lines or a JSON array (default: the file of --id's batch)")
    .option('--prompt <text>', "what to ask, in which {{column}} stands for a row's cell")
    .option('--schema <file>', 'a JSON Schema for the answer, whose fields become columns')
    .option('--key <column>', 'the column that names each row (default: its position)')
    .option('--out <file>', 'a .csv, .tsv or .jsonl file (default: JSON Lines on stdout)')
    .option('--id <run>', 'a name for the batch (default: made from the file, prompt, schema and model)')
    .option('--sample <n>', 'run the first n rows, and say what the rest would take', wholeNumber(1))
    .option('--redo <outcomes>', 'start these rows afresh: failed, degraded or both', someOf('failed', 'degraded'))
    .option('--only <keys>', 'run only the rows with these keys, between commas', (text) => text.split(','))
    .option('--concurrency <n>', 'rows at once (default: 8)', wholeNumber(1, 10_000))
    .option('--budget <dollars>', 'pause before the batch could spend more (default: 10; none lifts it)', dollarsOrNone)
    .option('--budget-tokens <n>', 'the same, in tokens', wholeNumber(0))
    .option('--model <name>', 'default: $ROOKERY_MODEL, or gpt-4o')
    .option('--base-url <url>', 'the model server (default: $OPENAI_BASE_URL, or OpenAI)')
    .addOption(new Option('--api <api>', 'the API that the server speaks').choices(['chat', 'responses', 'anthropic']))
    .option('--config <file>', 'a TypeScript or JavaScript file of engine options, which may have prompt and output')
    .option('--max-rounds <n>', 'model calls for each row (default: 50; 0 sets no cap)', wholeNumber(0))
    .addOption(ledgerOption())
    .action(async (input: string | undefined, { id, ledger, redo, only, sample, schema, ...typed }: Flags) => {
      if (id !== undefined) checkRunId(id, '--id');
      if (input === '-') refuse('A batch reads its input more than once, so it cannot be stdin: save it to a file.');
      const { readSchema } = await import('../rows/input.js');
      const { runBatch } = await import('../rows/session.js');
      const flags = { ...typed, input, schema: schema === undefined ? undefined : await readSchema(schema) };
      for (const name of ['input', 'out', 'config'] as const) flags[name] &&= resolve(flags[name]);
      await runBatch({ id, ledger, redo, only, sample, flags });
    });
}
