import { isUtf8 } from 'node:buffer';
import { access, constants, mkdir, open, readFile, rename, rm, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { RookeryError } from '../core/errors.js';
import { randomId } from '../core/ids.js';
import type { Workspace } from './paths.js';
import { assertFile } from './text.js';

export interface WriteArgs {
  path: string;
  content: string;
}

export interface EditArgs {
  path: string;
  old_text: string;
  new_text: string;
  replace_all?: boolean;
}

/** An edit holds the file in memory, on the main thread. */
const MAX_EDIT_BYTES = 10 * 2 ** 20;

let lastChange: Promise<unknown> = Promise.resolve();

/** Changes go one at a time, in the order they were asked for, so that parallel edits of a file all land. */
function inTurn(change: () => Promise<string>, signal?: AbortSignal): Promise<string> {
  const done = lastChange.then(() => {
    signal?.throwIfAborted();
    return change();
  });
  lastChange = done.catch(() => {});
  return done;
}

export function writeFile(workspace: Workspace, { path, content }: WriteArgs, signal?: AbortSignal): Promise<string> {
  return inTurn(async () => {
    if (path.endsWith('/')) throw new RookeryError('not_a_file', `${path} names a folder.`);
    const real = await workspace.locateForWriting(path);
    await replace(real, path, content);
    return `Wrote ${Buffer.byteLength(content)} bytes to ${workspace.nameOf(real)}.`;
  }, signal);
}

export function editFile(workspace: Workspace, args: EditArgs, signal?: AbortSignal): Promise<string> {
  return inTurn(async () => {
    const { path } = args;
    const real = await workspace.locateForWriting(path);
    if ((await assertFile(real, path)) > MAX_EDIT_BYTES) {
      throw new RookeryError('too_large', `${path} is over ${MAX_EDIT_BYTES / 2 ** 20} MB, too large to edit.`);
    }
    const bytes = await readFile(real);
    if (!isUtf8(bytes) || bytes.includes(0)) {
      throw new RookeryError('binary_file', `${path} is not UTF-8 text, and an edit would damage it.`);
    }
    const { text, count } = substitute(bytes.toString(), args);
    await replace(real, path, text);
    return `Made ${count} ${count === 1 ? 'replacement' : 'replacements'} in ${workspace.nameOf(real)}.`;
  }, signal);
}

function substitute(text: string, { path, old_text, new_text, replace_all }: EditArgs) {
  // Models write bare line feeds, whatever the file has.
  const isCrlf = text.includes('\r\n') && !/(?<!\r)\n/.test(text);
  const inStyle = (piece: string) => (isCrlf ? piece.replace(/\r?\n/g, '\r\n') : piece);
  const target = inStyle(old_text);
  const parts = text.split(target);
  const count = parts.length - 1;
  if (count === 0) {
    throw new RookeryError('no_match', `old_text is not in ${path}. It must match exactly, white space included.`);
  }
  if (!replace_all && text.indexOf(target) !== text.lastIndexOf(target)) {
    const advice = 'Add the lines around it to single one out, or set replace_all.';
    throw new RookeryError('many_matches', `old_text is in ${path} more than once. ${advice}`);
  }
  return { text: parts.join(inStyle(new_text)), count };
}

/** Writes beside the file and renames, so that a crash or a full disk leaves the old text, and a hard link leads nowhere. */
async function replace(real: string, name: string, text: string): Promise<void> {
  const old = await stat(real).catch(() => undefined);
  if (old) {
    await assertFile(real, name);
    await access(real, constants.W_OK);
  }
  await mkdir(dirname(real), { recursive: true });
  const draft = join(dirname(real), `.${randomId('rookery')}.tmp`);
  const file = await open(draft, 'wx');
  try {
    // Only root may give a file away, and only root needs to.
    if (old) await file.chown(old.uid, old.gid).catch(() => {});
    if (old) await file.chmod(old.mode);
    await file.writeFile(text);
    await file.sync();
    await file.close();
    await rename(draft, real);
  } finally {
    await file.close();
    await rm(draft, { force: true });
  }
}
