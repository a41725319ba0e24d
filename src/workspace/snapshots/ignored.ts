// Lets a copy read the ignored folders of its original, such as `node_modules`, without copying them.
import * as fs from 'node:fs';
import { dirname, join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { isWithin, tolerate } from '../../code/sandbox/paths.js';
import { isOpenDatabase } from '../../core/databases.js';
import { holdsSecrets } from '../../core/secret-files.js';
import { isProtected } from '../paths.js';
import { statsIn } from './listing.js';

/** A small file is copied, so that a build can replace its own output. */
const MAX_COPIED_BYTES = 256 * 1024;
/** A folder with more is linked whole. */
const MAX_ENTRIES = 10_000;

/** Resolves with the original's folders that the copy now has links into. One that holds a path of `hidden` is left out. */
export async function shareIgnored(from: string, to: string, ignored: string[], hidden: string[]): Promise<string[]> {
  const statsOf = statsIn(from);
  const readable: string[] = [];
  for (const path of new Set(ignored)) {
    const [source, target] = [join(from, path), join(to, path)];
    const isFolder = statsOf(path) && tolerate(() => fs.statSync(source).isDirectory());
    if (!isFolder || path.split('/').some(isProtected) || fs.existsSync(target)) continue;
    if (hidden.some((each) => isWithin(each, source))) continue;
    fs.mkdirSync(dirname(target), { recursive: true });
    // A link's target is not added to `readable`, so the copy gets no more access to it than the original has.
    if (statsOf(path)?.kind === 'link') fs.symlinkSync(fs.realpathSync(source), target);
    else if (await mirror(source, target)) readable.push(source);
  }
  return readable;
}

/** A folder of links, not a link to the folder: a cache that is made in it, or its removal, then stays in the copy. */
async function mirror(source: string, target: string): Promise<boolean> {
  const entries = tolerate(() => fs.readdirSync(source, { withFileTypes: true })) ?? [];
  if (entries.length > MAX_ENTRIES) {
    fs.symlinkSync(source, target);
    return true;
  }
  fs.mkdirSync(target);
  let linked = false;
  for (const [index, entry] of entries.entries()) {
    if (index % 100 === 0) await nextTurn();
    const [from, to] = [join(source, entry.name), join(target, entry.name)];
    if (isProtected(entry.name) || holdsSecrets(from) || isOpenDatabase(from)) continue;
    // A monorepo's relative links to its own packages, which may be in a scope, must lead to the copy's.
    if (entry.isSymbolicLink()) fs.symlinkSync(fs.readlinkSync(from), to);
    else if (entry.isDirectory() && entry.name.startsWith('@')) linked = (await mirror(from, to)) || linked;
    else if (!entry.isFile() || !tolerate(() => copyIfSmall(from, to))) {
      fs.symlinkSync(from, to);
      linked = true;
    }
  }
  return linked;
}

function copyIfSmall(from: string, to: string): boolean {
  if (fs.statSync(from).size > MAX_COPIED_BYTES) return false;
  fs.copyFileSync(from, to);
  return true;
}
