import { type ChildProcess, spawn } from 'node:child_process';
import { devNull } from 'node:os';
import { delimiter } from 'node:path';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { trustedPath } from '../../code/sandbox/paths.js';
import { describeError, RookeryError } from '../../core/errors.js';

/** A repository's config may name programs to run. These close the two ways in which a listing can reach one. */
const INERT = { GIT_ALLOW_PROTOCOL: 'none', GIT_OPTIONAL_LOCKS: '0' };
const NO_MONITOR = ['-c', 'core.fsmonitor='];

/** For Rookery's own repositories, where none of the user's settings may change what is stored. */
export const NO_CONFIG = { GIT_CONFIG_NOSYSTEM: '1', GIT_CONFIG_GLOBAL: devNull, GIT_ATTR_NOSYSTEM: '1' };

/** A file or a symbolic link, as git stores it. */
export interface Entry {
  mode: string;
  id: string;
}

export interface GitOptions {
  /** The workspace, from which the program is never taken. */
  folder: string;
  cwd?: string;
  env?: Record<string, string>;
  input?: string | Buffer | Readable;
  signal?: AbortSignal;
}

/** In a process group of its own, so that Ctrl-C does not end the snapshot that follows an interrupted block. */
export function startGit(
  args: string[],
  { folder, cwd = folder, env, signal }: GitOptions,
  stdout: 'pipe' | number = 'pipe',
): ChildProcess {
  // A git hook that runs Rookery passes on variables that point at the user's index.
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith('GIT_'));
  return spawn('git', [...NO_MONITOR, ...args], {
    cwd,
    signal,
    // An empty PATH would mean the current folder.
    env: { ...Object.fromEntries(inherited), PATH: trustedPath(folder).join(delimiter) || devNull, ...INERT, ...env },
    stdio: ['pipe', stdout, 'pipe'],
    detached: process.platform !== 'win32',
  });
}

/** What git wrote. Rejects with `git_failed` unless it exits with 0. */
export async function git(args: string[], options: GitOptions): Promise<Buffer> {
  const child = startGit(args, options);
  const exited = new Promise((resolve, reject) => child.on('error', reject).on('close', resolve));
  const stdin = child.stdin?.on('error', () => {});
  if (stdin && options.input instanceof Readable) options.input.pipe(stdin);
  else stdin?.end(options.input);
  const output = [child.stdout, child.stderr].map((stream) => (stream ? buffer(stream) : Buffer.of()));
  const [code, stdout, stderr] = await Promise.all([exited, ...output]).catch((error) => {
    throw describeError(error).code === 'ENOENT'
      ? new RookeryError('missing_dependency', 'git is not on PATH.')
      : error;
  });
  if (code !== 0) throw new RookeryError('git_failed', `git ${args[0]} failed: ${String(stderr).trim()}`);
  return stdout as Buffer;
}

/** The output of a command that was given `-z`. */
export const fieldsOf = (output: Buffer): string[] => String(output).split('\0').slice(0, -1);

/** The output of `ls-files --stage -z`, by path. */
export function entriesOf(output: Buffer): Map<string, Entry> {
  return new Map(
    fieldsOf(output).map((row) => {
      const [mode = '', id = ''] = row.split(' ', 2);
      return [row.slice(row.indexOf('\t') + 1), { mode, id }];
    }),
  );
}

/** The size in bytes of each of these objects that the repository has. */
export async function sizesOf(ids: string[], options: GitOptions): Promise<Map<string, number>> {
  const input = ids.map((id) => `${id}\n`).join('');
  const output = await git(['cat-file', '--buffer', '--batch-check=%(objectsize)'], { ...options, input });
  const rows = String(output).split('\n');
  const sizes = new Map<string, number>();
  for (const [n, id] of ids.entries()) if (!rows[n]?.endsWith('missing')) sizes.set(id, Number(rows[n]));
  return sizes;
}

export const asFields = (fields: string[]): string => fields.map((field) => `${field}\0`).join('');
