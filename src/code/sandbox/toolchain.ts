// Version managers install interpreters under the home folder, which the sandbox hides. This finds the parts to show.
import { execFile } from 'node:child_process';
import { createRequire } from 'node:module';
import { delimiter, dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { findProgram, realPath, trustedPath } from './paths.js';

export interface Toolchain {
  /** Files and folders to show, some of which may not exist. */
  readable: string[];
  /** Folders for the front of `PATH`. */
  bins: string[];
}

/** Not the whole prefix, which may be `~/.local` or the home folder itself. */
const PARTS = ['bin', 'lib', 'lib64', 'include', 'pyvenv.cfg'];

const PYTHON_ANSWER_MS = 20_000;

/** The `tsx` command that ships with Rookery. */
export function tsxScript(): string {
  return createRequire(import.meta.url).resolve('tsx/cli');
}

export async function findToolchain(workspace: string): Promise<Toolchain> {
  const [python, pythonBase] = await findPython(trustedPath(workspace));
  const programs = python ? [python, process.execPath] : [process.execPath];
  const prefixes = programs
    .flatMap((program) => [program, realPath(program) ?? program])
    .map((file) => dirname(dirname(file)));
  if (pythonBase) prefixes.push(pythonBase);
  // The outermost node_modules holds tsx's dependencies too, under npm and pnpm alike.
  const packages = /^.*?\/node_modules(?=\/)/.exec(tsxScript()) ?? [];
  return {
    readable: [...prefixes.flatMap((prefix) => PARTS.map((part) => join(prefix, part))), ...programs, ...packages],
    bins: programs.map((program) => dirname(program)),
  };
}

const pythons = new Map<string, Promise<string[]>>();

/** The interpreter and its base prefix. Only Python can say, because what is on `PATH` may be a shim. */
function findPython(folders: string[]): Promise<string[]> {
  const PATH = folders.join(delimiter);
  let answer = pythons.get(PATH);
  if (!answer) {
    const program = findProgram('python3', folders);
    if (!program) return Promise.resolve([]);
    // This runs unconfined, so it reads nothing from the current folder or from site packages.
    const args = ['-I', '-S', '-c', 'import sys; print(sys.executable); print(sys.base_prefix)'];
    answer = promisify(execFile)(program, args, {
      cwd: '/',
      env: { ...process.env, PATH },
      timeout: PYTHON_ANSWER_MS,
    }).then(
      ({ stdout }) => stdout.split('\n', 2),
      () => [],
    );
    pythons.set(PATH, answer);
  }
  return answer;
}
