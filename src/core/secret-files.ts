// Which files hold secrets. The workspace tools and the sandbox both keep these from the model.
import { type Dirent, readdirSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { basename, join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { redact } from './text.js';

const ENVIRONMENT = /^\.env([._-].*|rc(\..*)?)?$|\.env$|^\.(dev\.vars|flaskenv)$/i;
const TEMPLATE = /(^|[._-])(example|sample|template|tmpl|tpl|dist|defaults|schema)([._-]|$)|\.[cm]?ts$/i;
const CREDENTIALS = /^([._]netrc|\.pgpass|\.pypirc|\.git-credentials|id_(rsa|dsa|ecdsa|ed25519)(_sk)?)$/i;

/** Files with these names are often harmless, and builds may need them, so their content decides. */
const BY_CONTENT: [name: RegExp, content: RegExp][] = [
  [/^\.(npmrc|yarnrc\.yml)$/i, /(_auth|authToken|authIdent|_password) ?[=:] ?"?[^\s$"]/i],
  [/\.(pem|key)$/i, /PRIVATE KEY-----/],
  [/^credentials$|^(credentials|client_secret|service[_-]?account).*\.json$/i, /secret|private_key/i],
];
const MAX_READ_BYTES = 2 ** 20;

/**
 * Third-party and generated files, which are most of a project's folders. Git-ignored files are searched, since secrets
 * are kept there.
 */
const NOT_SEARCHED = new Set(['.git', '.rookery', 'node_modules', 'site-packages', '__pycache__']);
const MAX_FOLDERS = 20_000;

/** The calls are synchronous, which is several times faster, so the search yields to the event loop this often. */
const SLICE_MS = 4;

/** Goes by the path's own name, also if it is a link. A template counts only if it holds one of `keys`. */
export function holdsSecrets(path: string, keys: readonly string[] = []): boolean {
  const name = basename(path);
  const isEnvironment = ENVIRONMENT.test(name);
  const content = BY_CONTENT.find(([pattern]) => pattern.test(name))?.[1];
  if (!isEnvironment && !content && !CREDENTIALS.test(name)) return false;
  try {
    const stats = statSync(path);
    // `.env` is also a usual name for a Python environment, and some password managers make it a pipe.
    if (!stats.isFile()) return stats.isFIFO();
    if (!content && !TEMPLATE.test(name)) return true;
    const text = stats.size > MAX_READ_BYTES ? '' : readFileSync(path, 'utf8');
    return content?.test(text) || redact(text, keys) !== text;
  } catch {
    return false;
  }
}

/** The real paths of the files under a folder that hold secrets, nearest first. For a link, that is its target. */
export async function findSecretFiles(root: string, keys?: readonly string[]): Promise<Set<string>> {
  const found = new Set<string>();
  const folders = [root];
  let sliceEnd = performance.now() + SLICE_MS;
  for (const folder of folders) {
    for (const entry of entriesOf(folder)) {
      const path = join(folder, entry.name);
      if (entry.isDirectory()) {
        if (!NOT_SEARCHED.has(entry.name) && folders.length < MAX_FOLDERS) folders.push(path);
      } else if (holdsSecrets(path, keys)) found.add(targetOf(path));
      if (performance.now() > sliceEnd) {
        await nextTurn();
        sliceEnd = performance.now() + SLICE_MS;
      }
    }
  }
  return found;
}

function entriesOf(folder: string): Dirent[] {
  try {
    return readdirSync(folder, { withFileTypes: true });
  } catch {
    return [];
  }
}

function targetOf(path: string): string {
  try {
    return realpathSync.native(path);
  } catch {
    return path;
  }
}

/** An SQLite ledger's file, and those that SQLite may keep beside it. */
export function filesOfLedger(path: string): string[] {
  return ['', '-wal', '-shm', '-journal'].map((end) => path + end);
}
