import { randomBytes } from 'node:crypto';
import type { Command } from 'commander';
import { refuse } from '../../core/check.js';
import { wholeNumber } from '../flags.js';
import { type LedgerFlags, ledgerOption, withLedger } from '../ledger.js';
import { err, out } from '../terminal/streams.js';

interface Flags extends LedgerFlags {
  host: string;
  port?: number;
  allowHost?: string[];
}

const TOKEN_VARIABLE = 'ROOKERY_DASHBOARD_TOKEN';

function fixedToken(): string | undefined {
  const token = process.env[TOKEN_VARIABLE];
  if (!token || /^[\w.~-]{16,256}$/.test(token)) return token || undefined;
  return refuse(`${TOKEN_VARIABLE} must be 16 to 256 letters, digits or any of - _ . ~, as from: openssl rand -hex 24`);
}

async function serve(flags: Flags): Promise<void> {
  const fixed = fixedToken();
  const token = fixed ?? randomBytes(24).toString('base64url');
  const { serveDashboard } = await import('../../dashboard/server.js');
  await withLedger(flags, async (ledger) => {
    const { host, port, allowHost: allowedHosts = [] } = flags;
    const { url, exposed, close } = await serveDashboard(ledger, { host, port, allowedHosts, token });
    const stopped = new Promise((resolve) => process.once('SIGINT', resolve).once('SIGTERM', resolve));
    if (exposed) err('Other machines can connect, and the token travels in clear unless a proxy adds TLS.\n');
    err('The dashboard is at this URL until you press Ctrl-C. Whoever has it can approve, steer and cancel.\n');
    // A fixed token outlives this process, so it is kept out of the logs that its output may go to.
    out(`${url}?token=${fixed ? `$${TOKEN_VARIABLE}` : token}\n`);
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
