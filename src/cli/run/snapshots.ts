// Has a run's writes, commands and blocks recorded, for `rookery diff` and `rookery undo`.
import { existsSync, realpathSync } from 'node:fs';
import { mkdir, writeFile } from 'node:fs/promises';
import { dirname, join, relative, sep } from 'node:path';
import { refuse } from '../../core/check.js';
import type { EngineOptions } from '../../core/engine.js';
import { messageOf } from '../../core/errors.js';
import type { Ledger } from '../../ledger/protocol.js';
import { fileOf } from '../../ledger/target.js';
import type { AroundTool } from '../../runtime/tree/types.js';
import { History } from '../../workspace/snapshots/history.js';
import { checkFolder } from '../../workspace/snapshots/size.js';
import { dropSnapshots, snapshotsOf } from '../snapshots.js';
import { oneLine } from '../terminal/text.js';
import { offersShell } from './options.js';
import type { EngineFlags } from './record.js';

/** `execute` runs a block of code. */
const CHANGING_TOOLS = ['write_file', 'edit_file', 'run_command', 'execute'];

interface Run {
  id: string;
  /** The ledger's absolute path, or its URL. */
  target: string;
  ledger: Ledger;
  flags: EngineFlags;
  options: EngineOptions;
  warn(line: string): void;
}

export interface Recorder {
  aroundTool: AroundTool;
  close(): Promise<void>;
}

/** Nothing if the run goes without snapshots. */
export async function recordChanges({ id, target, ledger, flags, options, warn }: Run): Promise<Recorder | undefined> {
  if (target === ':memory:') return undefined;
  // An earlier run of this name may have been deleted by a program, or with its ledger.
  if (!(await ledger.call('node', { id }))) await dropSnapshots(target, id);
  const { workspace = '.' } = options.code ?? {};
  const onlyReads = flags.edits === 'off' && !flags.config && !offersShell(flags);
  if (flags.snapshots === false || onlyReads || !existsSync(workspace)) return undefined;
  const folder = realpathSync.native(workspace);
  const file = fileOf(target);
  const inFolder = file && relative(folder, realpathSync.native(file)).replaceAll(sep, '/');
  const without = inFolder ? ['', '-wal', '-shm', '-journal'].map((end) => inFolder + end) : [];
  try {
    await checkFolder(folder, without);
  } catch (error) {
    const why = `No snapshot can be taken, so this run could not be undone: ${messageOf(error)}`;
    // The file tools replace only what the model has read. A block, or a command that nobody sees, can delete anything.
    if (options.mode === 'code' || flags.shell === 'allow') refuse(`${why} Put that right, or give --no-snapshots.`);
    warn(`rookery: ${oneLine(why)}`);
    return undefined;
  }

  const dir = snapshotsOf(target, id);
  const lost = (error: unknown) => warn(`rookery: A snapshot failed: ${oneLine(messageOf(error))}`);
  // Not read before the first change, by when this process owns the run.
  let history: Promise<History> | undefined;
  const open = async () => {
    await mkdir(dirname(dir), { recursive: true, mode: 0o700 });
    await writeFile(join(dirname(dir), '.gitignore'), '*\n');
    return (await History.find(dir)) ?? History.begin(dir, folder, without);
  };
  return {
    async aroundTool(name, run) {
      if (!CHANGING_TOOLS.includes(name)) return run();
      history ??= open();
      return (await history).around(run, lost);
    },
    close: async () => history?.then((opened) => opened.close()).catch(lost),
  };
}
