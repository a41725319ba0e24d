#!/usr/bin/env node
import { createRequire } from 'node:module';
import { Command } from 'commander';
import { runs } from './commands/runs.js';
import { exit, reportError } from './exit.js';
import { out } from './terminal/streams.js';
import { safe } from './terminal/text.js';

/** Each adds itself to the program, and imports what is heavy only when it runs. */
const COMMANDS = [runs];

const program = new Command('rookery')
  .description('Run trees of LLM agents as supervised actors.')
  .version(createRequire(import.meta.url)('../package.json').version)
  .configureOutput({ writeOut: out, outputError: (text, write) => write(safe(text).replace(/^error:/, 'rookery:')) })
  .exitOverride();
for (const add of COMMANDS) add(program);

await program.parseAsync().catch(reportError);
await exit();
