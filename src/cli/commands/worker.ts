import type { Command } from 'commander';
import { wholeNumber } from '../flags.js';
import { type LedgerFlags, ledgerOf, ledgerOption } from '../ledger.js';

interface Flags extends LedgerFlags {
  config: string;
  concurrency?: number;
}

export function worker(program: Command): void {
  program
    .command('worker')
    .description('run the jobs that are submitted for the agents in a config file')
    .requiredOption('--config <file>', 'a TypeScript or JavaScript file that names the agents')
    .option('--concurrency <n>', 'jobs of each agent at once (default: 32)', wholeNumber(1, 10_000))
    .addOption(ledgerOption())
    .action(async (flags: Flags) => {
      const { serveAgents } = await import('../fleet/serve.js');
      await serveAgents({ config: flags.config, ledger: ledgerOf(flags), concurrency: flags.concurrency });
    });
}
