import type { Command } from 'commander';
import type { ChatFlags } from '../chat/open.js';
import { ledgerOption } from '../ledger.js';
import { withEngineFlags } from '../run/engine-flags.js';

export function chat(program: Command): void {
  const command = program
    .command('chat')
    .description("talk to a lead engine, or to a named agent's conversation")
    .argument('[run]', 'a chat, a run or a conversation to take up again')
    .option('--continue', 'take up the latest chat that began in this folder');
  withEngineFlags(command)
    .option('--agent <name>', 'a named agent, of the config file or of a worker on the ledger')
    .option('--context <json>', 'for a named agent, the context of each message')
    .option(
      '--account <name>',
      'for a named agent, an account that pays; may be repeated',
      (name, names: string[] = []) => [...names, name],
    )
    .option('--id <name>', 'a name for the chat, new or known (default: generated)')
    .addOption(ledgerOption())
    .action(async (run: string | undefined, flags: ChatFlags) =>
      (await import('../chat/open.js')).openChat(run, flags),
    );
}
