import { existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { Command, InvalidArgumentError } from 'commander';
import { installRookery, versionOf } from './install.js';
import { CONTENDERS, takesPart, WORKLOADS } from './plan.js';

/** Far beyond the slowest contender, so that it ends only a hang. */
const TRIAL_MS = 600_000;

const keysOf = (table) => (text) => {
  const names = text.split(',');
  if (names.every((name) => Object.hasOwn(table, name))) return names;
  throw new InvalidArgumentError(`Choose from ${Object.keys(table).join(', ')}.`);
};

function count(text) {
  if (/^[1-9]\d*$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Give a whole number, 1 or more.');
}

const program = new Command('node run.js')
  .description('Measure the working tree beside other agent libraries.')
  .option('-c, --contenders <names>', 'with commas between', keysOf(CONTENDERS), Object.keys(CONTENDERS))
  .option('-w, --workloads <names>', 'with commas between', keysOf(WORKLOADS), Object.keys(WORKLOADS))
  .option('-r, --repeats <n>', 'trials to take the median of', count, 3)
  .option(
    '--node <flag>',
    'for each trial, as in --node=--cpu-prof; may be repeated',
    (flag, all) => [...all, flag],
    [],
  )
  .option('--json <file>', 'also write every trial as JSON')
  .parse();
const { contenders, workloads, repeats, node: execArgv, json } = program.opts();
if (Number.parseInt(process.versions.node, 10) < 24) program.error('The peers need Node 24 or later.');

installRookery();
const { askOnce, readMachine, startModel } = await import('./kit.js');
const { markdown } = await import('./report.js');

// Not the system's temporary folder, which may be in memory, where a flush costs nothing.
const scratch = join(import.meta.dirname, '.rookery');
mkdirSync(scratch, { recursive: true });

/** By its pages, since a contender may leave some of them in a write-ahead log that is mostly stale. */
function megabytesIn(file) {
  const database = new Database(file);
  const [pages, pageBytes] = ['page_count', 'page_size'].map((name) => database.pragma(name, { simple: true }));
  database.close();
  return (pages * pageBytes) / 1e6;
}

async function trial(contender, workload, model, flags) {
  const folder = mkdtempSync(join(scratch, 'trial-'));
  const question = { contender, workload, model, database: join(folder, 'state.db') };
  try {
    const signal = AbortSignal.timeout(TRIAL_MS);
    const measures = await askOnce(new URL('trial.js', import.meta.url), question, { execArgv: flags, signal });
    return existsSync(question.database) ? { ...measures, databaseMB: megabytesIn(question.database) } : measures;
  } catch (error) {
    process.exitCode = 1;
    return { error: error.message };
  } finally {
    rmSync(folder, { recursive: true });
  }
}

const packages = new Set(contenders.flatMap((name) => CONTENDERS[name].packages));
const versions = Object.fromEntries([...packages].map((name) => [name, versionOf(name)]));
const report = { machine: readMachine(), versions, nodeFlags: execArgv, repeats, contenders, trials: [] };

for (const name of workloads) {
  const workload = WORKLOADS[name];
  let server = await startModel(workload.scenario);
  // The first contender should not pay for compiling the server's code.
  if (!workload.parked) await trial(CONTENDERS.floor, workload, server.model);
  for (let repeat = 1; repeat <= repeats; repeat++) {
    for (const contender of contenders.filter((each) => takesPart(each, workload))) {
      const measures = await trial(CONTENDERS[contender], workload, server.model, execArgv);
      report.trials.push({ workload: name, contender, repeat, ...measures });
      const shown = Object.entries(measures).map(([key, value]) => `${key} ${value.toFixed?.(2) ?? value}`);
      console.error(`${name} ${repeat}/${repeats} ${contender}: ${shown.join(', ')}`);
      if (!measures.error) continue;
      // It may still hold that trial's requests.
      await server.close();
      server = await startModel(workload.scenario);
    }
  }
  await server.close();
}

console.log(markdown(report));
if (json) writeFileSync(json, `${JSON.stringify(report, null, 2)}\n`);
