#!/usr/bin/env node
import { createRequire } from 'node:module';
import { Command } from 'commander';
import { accounts } from './commands/accounts.js';
import { answer } from './commands/answer.js';
import { apply } from './commands/apply.js';
import { bench } from './commands/bench.js';
import { cancel } from './commands/cancel.js';
import { chat } from './commands/chat.js';
import { dashboard } from './commands/dashboard.js';
import { approve, deny } from './commands/decide.js';
import { deleteRuns } from './commands/delete.js';
import { diff } from './commands/diff.js';
import { doctor } from './commands/doctor.js';
import { exportRun } from './commands/export.js';
import { fork } from './commands/fork.js';
import { map } from './commands/map.js';
import { prune } from './commands/prune.js';
import { replay } from './commands/replay.js';
import { results } from './commands/results.js';
import { resume } from './commands/resume.js';
import { run } from './commands/run.js';
import { runs } from './commands/runs.js';
import { send } from './commands/send.js';
import { serve } from './commands/serve.js';
import { show } from './commands/show.js';
import { submit } from './commands/submit.js';
import { undo } from './commands/undo.js';
import { waits } from './commands/waits.js';
import { worker } from './commands/worker.js';
import { exit, reportError } from './exit.js';
import { out } from './terminal/streams.js';
import { oneLine } from './terminal/text.js';

/** Each adds itself to the program, and imports what is heavy only when it runs. */
const COMMANDS = [
  run,
  chat,
  map,
  resume,
  runs,
  show,
  results,
  waits,
  approve,
  deny,
  answer,
  send,
  cancel,
  diff,
  apply,
  undo,
  fork,
  replay,
  exportRun,
  deleteRuns,
  prune,
  accounts,
  dashboard,
  submit,
  worker,
  serve,
  bench,
  doctor,
];

const program = new Command('rookery')
  .description('Run trees of LLM agents as supervised actors.')
  .version(createRequire(import.meta.url)('../package.json').version)
  .configureOutput({
    writeOut: out,
    outputError: (text, write) => write(`${oneLine(text).replace(/^error:/, 'rookery:')}\n`),
  })
  .exitOverride();
for (const add of COMMANDS) add(program);

await program.parseAsync().catch(reportError);
await exit();
