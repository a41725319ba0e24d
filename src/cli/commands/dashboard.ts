import type { Command } from 'commander';
import { wholeNumber } from '../flags.js';
import { type LedgerFlags, ledgerOf, ledgerOption, withLedger } from '../ledger.js';
import { err, out } from '../terminal/streams.js';
import { tokenFrom } from '../token.js';

interface Flags extends LedgerFlags {
  host: string;
  port?: number;
  allowHost?: string[];
}

const TOKEN_VARIABLE = 'ROOKERY_DASHBOARD_TOKEN';

async function serve(flags: Flags): Promise<void> {
  const { token, shown } = tokenFrom(TOKEN_VARIABLE);
  const { serveDashboard } = await import('../../dashboard/server.js');
  await withLedger(flags, async (ledger) => {
    const { host, port, allowHost: allowedHosts = [] } = flags;
    const { url, exposed, close } = await serveDashboard(ledger, {
      host,
      port,
      allowedHosts,
      token,
      target: ledgerOf(flags),
    });
    const stopped = new Promise((resolve) => process.once('SIGINT', resolve).once('SIGTERM', resolve));
    if (exposed) err('Other machines can connect, and the token travels in clear unless a proxy adds TLS.\n');
    err('The dashboard is at this URL until you press Ctrl-C. Whoever has it can approve, steer, cancel and delete.\n');
    out(`${url}?token=${shown}\n`);
    await stopped;
    await close();
  });
}

export function dashboard(program: Command): void {
  program
    .command('dashboard')
    .description('watch and steer runs in a browser')
    .addOption(ledgerOption())
    .option('--port <number>', 'the port to listen on (default: 7665, or any free one)', wholeNumber(0, 65_535))
    .option('--host <address>', 'the address to listen on', '127.0.0.1')
    .option('--allow-host <names...>', 'other host names by which browsers may reach it')
    .addHelpText('after', `\nThe token is new each time, unless ${TOKEN_VARIABLE} fixes it.`)
    .action(serve);
}
