import { Console } from 'node:console';
import { type Command, Option } from 'commander';
import { wholeNumber } from '../flags.js';
import { type LedgerFlags, ledgerOf, ledgerOption } from '../ledger.js';

interface Flags extends LedgerFlags {
  config: string;
  host: string;
  port?: number;
  allowHost?: string[];
  stdio?: boolean;
  concurrency?: number;
}

async function start(flags: Flags): Promise<void> {
  const { config, host, port, allowHost: allowedHosts = [], stdio, concurrency } = flags;
  // Standard output is the protocol's, so what the config and its tools log must go elsewhere.
  if (stdio) globalThis.console = new Console(process.stderr);
  const [{ serveAgents }, { overHttp, overStdio }] = await Promise.all([
    import('../fleet/serve.js'),
    import('../fleet/fronts.js'),
  ]);
  await serveAgents({
    config,
    ledger: ledgerOf(flags),
    concurrency,
    openFront: stdio ? overStdio : (runtime, exports) => overHttp(runtime, exports, { host, port, allowedHosts }),
  });
}

export function serve(program: Command): void {
  program
    .command('serve')
    .description('serve the agents in a config file to AI SDK, AG-UI and MCP clients')
    .requiredOption('--config <file>', 'a TypeScript or JavaScript file that names the agents')
    .option('--port <number>', 'the port to listen on (default: 7666, or any free one)', wholeNumber(0, 65_535))
    .option('--host <address>', 'the address to listen on', '127.0.0.1')
    .option('--allow-host <names...>', 'other host names by which clients may reach it')
    .addOption(
      new Option('--stdio', 'speak MCP on standard input and output, and open no port').conflicts([
        'port',
        'host',
        'allowHost',
      ]),
    )
    .option('--concurrency <n>', 'tasks of each agent at once (default: 256)', wholeNumber(1, 10_000))
    .addOption(ledgerOption())
    .addHelpText(
      'after',
      "\nCallers are told apart by the config's export identify. Without it they need a bearer token, which is\nnew each time unless ROOKERY_SERVER_TOKEN fixes it.",
    )
    .action(start);
}
