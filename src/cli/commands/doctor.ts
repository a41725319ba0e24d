import { type Command, Option } from 'commander';
import type { DoctorFlags } from '../doctor/examine.js';
import { wholeNumber } from '../flags.js';
import { ledgerOption } from '../ledger.js';

export function doctor(program: Command): void {
  program
    .command('doctor')
    .description('check this machine and the model, and say how to fix what does not work')
    .option('--model <name>', 'default: $ROOKERY_MODEL, or gpt-4o')
    .option('--base-url <url>', 'the model server (default: $OPENAI_BASE_URL, or OpenAI)')
    .addOption(new Option('--api <api>', 'the API that the server speaks').choices(['chat', 'responses', 'anthropic']))
    .option('--config <file>', 'a TypeScript or JavaScript file of engine options')
    .option('--timeout <seconds>', 'how long each request may take', wholeNumber(1, 3_600), 120)
    .addOption(ledgerOption())
    .option('--json', 'write one JSON object')
    .action(async (flags: DoctorFlags) => (await import('../doctor/examine.js')).examine(flags));
}
