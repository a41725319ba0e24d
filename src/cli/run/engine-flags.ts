import { type Command, Option } from 'commander';
import { dollarsOrNone, shellOption, wholeNumber } from '../flags.js';

const choice = (flags: string, description: string, choices: string[]) =>
  new Option(flags, description).choices(choices);

/** Adds the flags of `EngineFlags`, which `run` and `chat` share. */
export function withEngineFlags(command: Command): Command {
  return command
    .option('--model <name>', 'default: $ROOKERY_MODEL, or gpt-4o')
    .option('--base-url <url>', 'the model server (default: $OPENAI_BASE_URL, or OpenAI)')
    .addOption(choice('--api <api>', 'the API that the server speaks', ['chat', 'responses', 'anthropic']))
    .option('--config <file>', 'a TypeScript or JavaScript file of engine options')
    .option('--mcp <file>', 'an mcpServers JSON file, whose tools are added')
    .option('--workspace <folder>', 'the folder to work in (default: the current one)')
    .addOption(choice('--edits <policy>', 'whether writing a file asks first, as by default', ['ask', 'allow', 'off']))
    .addOption(shellOption('whether commands may run (default: ask in a terminal, off elsewhere)'))
    .option('--isolate', 'give each worker a copy of the workspace, whose changes the lead applies')
    .option('--no-snapshots', 'keep no copy of the workspace, so that the run cannot be undone')
    .option('--no-delegate', 'let the lead start no other engines')
    .addOption(choice('--mode <mode>', 'act by tool calls, as by default, or by sandboxed code', ['tools', 'code']))
    .addOption(
      choice('--sandbox <level>', 'what code and commands may reach', ['workspace', 'read-only', 'network', 'none']),
    )
    .option('--verify <command>', 'a check that must pass before the run may finish')
    .option('--max-rounds <n>', 'model calls for each engine (default: 50; 0 sets no cap)', wholeNumber(0))
    .option(
      '--budget <dollars>',
      'pause before the whole run could spend more (default: 10; none lifts it)',
      dollarsOrNone,
    )
    .option('--budget-tokens <n>', 'the same, in tokens', wholeNumber(0));
}
