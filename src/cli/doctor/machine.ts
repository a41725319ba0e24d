// The checks that need no model.

import { execFile } from 'node:child_process';
import { accessSync, constants, existsSync, realpathSync, statSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname } from 'node:path';
import { promisify } from 'node:util';
import { openSandbox } from '../../code/sandbox/open.js';
import { describeError, messageOf } from '../../core/errors.js';
import { migrate } from '../../ledger/schema.js';
import { openSqlite } from '../../ledger/sqlite.js';
import { checkSqliteVersion } from '../../ledger/sqlite-driver.js';
import type { Store } from '../../ledger/store.js';
import { describeTarget, fileOf, isPostgres } from '../../ledger/target.js';
import type { FixedOptions } from '../config.js';
import { failed, ok, type Report, skipped, type Verdict, warning } from './finding.js';

const require = createRequire(import.meta.url);

/** How long Postgres lets this process sit in its one transaction. */
const STALL_MS = 30_000;

const SQLITE_PROBE = `try {
  const Database = require(process.argv[1]);
  console.log(new Database(':memory:').prepare('SELECT sqlite_version()').pluck().get());
} catch (error) {
  console.log(error.message);
  process.exitCode = 1;
}`;

export async function checkMachine(ledger: string, engine: FixedOptions, report: Report): Promise<void> {
  report('node', checkNode());
  const sqlite = await checkSqlite().catch((error) => failed(messageOf(error)));
  report('sqlite', sqlite);
  const canOpen = sqlite.status === 'ok' || isPostgres(ledger);
  report(
    'ledger',
    canOpen ? await checkLedger(ledger).catch((error) => failed(messageOf(error))) : skipped('It needs SQLite.'),
  );
  report(
    'sandbox',
    await checkSandbox(engine).catch((error) => warning(messageOf(error), 'Only code mode needs one.')),
  );
}

function checkNode(): Verdict {
  const { node } = process.versions;
  const oldest: string = require('../package.json').engines.node.replace('>=', '');
  return node.localeCompare(oldest, 'en', { numeric: true }) >= 0
    ? ok(`Node ${node}.`)
    : failed(`Node ${node} is too old.`, `Install Node ${oldest} or later.`);
}

/** In a process of its own, since a binding that was built for another system can crash the one that loads it. */
async function checkSqlite(): Promise<Verdict> {
  checkSqliteVersion();
  try {
    const args = ['-e', SQLITE_PROBE, require.resolve('better-sqlite3')];
    const { stdout } = await promisify(execFile)(process.execPath, args);
    return ok(`SQLite ${stdout.trim()}.`);
  } catch (error) {
    const { stdout, signal } = error as { stdout?: string; signal?: string };
    const why = signal ? `it crashed with ${signal}` : (stdout || messageOf(error)).trim().slice(0, 300);
    return failed(
      `better-sqlite3 does not load: ${why}`,
      'Run `npm rebuild better-sqlite3` where Rookery is installed, with this Node and with install scripts allowed.',
    );
  }
}

async function checkLedger(target: string): Promise<Verdict> {
  if (target === ':memory:') return ok('In memory, so no run can be resumed.');
  const file = fileOf(target);
  const name = file ?? describeTarget(target);
  const absent = ok(`None yet at ${name}. The first run makes it.`);
  const isAbsent = (error: unknown) => describeError(error).code === 'ledger_not_found';
  let store: Store;
  if (file) {
    const blocked = obstacleTo(file);
    if (blocked) return failed(`The ledger at ${file} cannot be written: ${blocked}.`, 'Name another with --ledger.');
    const opened = await openSqlite(file, false).catch((error) =>
      isAbsent(error) ? undefined : Promise.reject(error),
    );
    if (!opened) return absent;
    store = opened;
  } else store = await (await import('../../ledger/postgres.js')).openPostgres(target, STALL_MS);

  // Opening a ledger upgrades its format, so that write is noted and not made.
  let outdated = false;
  const transaction: Store['transaction'] = async (work, options) => {
    if (options.readOnly) return store.transaction(work, options);
    outdated = true;
    return undefined as never;
  };
  try {
    await migrate({ ...store, transaction }, name, false);
    return ok(`${name} opens.${outdated ? ' The next command that uses it upgrades its format.' : ''}`);
  } catch (error) {
    if (isAbsent(error)) return absent;
    throw error;
  } finally {
    await store.close();
  }
}

/** Why a run could not write the file, or make it and its folders. */
function obstacleTo(file: string): string | undefined {
  let folder = dirname(file);
  while (!existsSync(folder) && folder !== dirname(folder)) folder = dirname(folder);
  try {
    if (!statSync(folder).isDirectory()) return `${folder} is not a folder`;
    for (const path of [folder, file].filter(existsSync)) accessSync(path, constants.W_OK);
    return undefined;
  } catch (error) {
    return messageOf(error);
  }
}

async function checkSandbox({ code = {} }: FixedOptions): Promise<Verdict> {
  const { sandbox = 'workspace', workspace = '.' } = code;
  if (typeof sandbox === 'object') return skipped('The config file has a sandbox of its own.');
  const site = { workspace: realpathSync(workspace), readable: [], env: {}, ledgerPath: undefined, secrets: () => [] };
  await openSandbox(sandbox, site);
  return sandbox === 'none'
    ? warning("code.sandbox is 'none', so code runs unconfined.", 'Remove that setting to use bubblewrap.')
    : ok('bubblewrap works.');
}
