// Has a run's writes, commands and blocks recorded, for `rookery diff` and `rookery undo`.

import { existsSync, realpathSync } from 'node:fs';
import { refuse } from '../../core/check.js';
import { messageOf } from '../../core/errors.js';
import type { AroundTool } from '../../runtime/tree/types.js';
import type { RunStores } from '../../workspace/snapshots/stores.js';
import type { FixedOptions } from '../config.js';
import { oneLine } from '../terminal/text.js';
import { offersShell } from './options.js';
import type { EngineFlags } from './record.js';

/** `execute` runs a block of code. */
const CHANGING_TOOLS = ['write_file', 'edit_file', 'run_command', 'execute'];

interface Run {
  id: string;
  /** The ledger's absolute path, or its URL. */
  target: string;
  stores: RunStores;
  flags: EngineFlags;
  options: FixedOptions;
  warn(line: string): void;
}

/** Returns undefined if the run takes no snapshots. */
export async function recordChanges({
  id,
  target,
  stores,
  flags,
  options,
  warn,
}: Run): Promise<AroundTool | undefined> {
  const { workspace = '.' } = options.code ?? {};
  const onlyReads = flags.edits === 'off' && !flags.config && !offersShell(flags);
  if (target === ':memory:' || flags.snapshots === false || onlyReads || !existsSync(workspace)) return undefined;
  const folder = realpathSync.native(workspace);
  try {
    await stores.check(folder);
  } catch (error) {
    if (flags.isolate) refuse(`--isolate cannot copy the workspace: ${messageOf(error)}`);
    const why = `No snapshot can be taken, so this run could not be undone: ${messageOf(error)}`;
    // The file tools replace only what the model has read. A block, or a command that nobody sees, can delete anything.
    if (options.mode === 'code' || flags.shell === 'allow') refuse(`${why} Fix that, or give --no-snapshots.`);
    warn(`rookery: ${oneLine(why)}`);
    return undefined;
  }

  const lost = (error: unknown) => warn(`rookery: A snapshot failed: ${oneLine(messageOf(error))}`);
  return async (name, run) =>
    CHANGING_TOOLS.includes(name) ? (await (await stores.of(id)).history(folder)).around(run, lost) : run();
}
