import { execFile } from 'node:child_process';
import { homedir } from 'node:os';
import { delimiter, relative } from 'node:path';
import { promisify } from 'node:util';
import { abortable } from '../../core/async.js';
import type { SandboxLevel } from '../../core/code.js';
import { messageOf, RookeryError } from '../../core/errors.js';
import { lockGit } from './git.js';
import { runInGroup } from './group.js';
import { HiddenFiles } from './hidden.js';
import { limitsFrom, watchLimits } from './limits.js';
import { mountsFor, SYSTEM_MOUNTS } from './mounts.js';
import { findProgram, isWithin, realPath, searchPath, trustedPath } from './paths.js';
import { BLOCK_ENV, type Runner, type Site } from './runner.js';
import { findToolchain, type Toolchain, tsxScript } from './toolchain.js';

/** Root keeps its capabilities unless they are dropped, and could then undo the mounts. */
const CONFINE = ['--unshare-all', '--die-with-parent', '--cap-drop', 'ALL'];

/** The private temp folder is held in memory. */
const TEMP_BYTES = 2 ** 30;
const PROBE_MS = 30_000;
const HOME = '/tmp/home';
const EXTRA_BIN = '/run/rookery/bin';

export async function bubblewrap(level: Exclude<SandboxLevel, 'none'>, site: Site): Promise<Runner> {
  const { workspace } = site;
  if (process.platform !== 'linux') throw unavailable(`bubblewrap runs only on Linux, and this is ${process.platform}`);
  const home = realPath(homedir());
  if (isWithin(home ?? '/', workspace)) {
    throw new RookeryError(
      'invalid_option',
      `code.workspace (${workspace}) holds the home folder, which the sandbox must hide. Name a project's folder.`,
    );
  }
  const trusted = trustedPath(workspace);
  const bwrap = findProgram('bwrap', trusted);
  const bash = findProgram('bash', trusted);
  if (!bwrap || !bash) throw unavailable(`${bwrap ? 'bash' : 'bwrap'} is not on PATH`);
  const tempSize = await probe(bwrap);
  const hidden = new HiddenFiles(site);
  const limits = limitsFrom(site.limits);
  let toolchain: Promise<Toolchain> | undefined;

  return async ({ argv, output, signal, repositories }) => {
    toolchain ??= findToolchain(workspace);
    const tools = await abortable(toolchain, signal);
    const secretFiles = await abortable(hidden.find(), signal);
    const readable = [...tools.readable, ...site.readable];
    // Under systemd this is a link into /run.
    if (level === 'network') readable.push(realPath('/etc/resolv.conf') ?? '/etc');
    const git = level === 'read-only' ? undefined : lockGit(workspace, repositories, site.commits);
    const noteMoves = hidden.follow(secretFiles);
    try {
      const options = [
        ...CONFINE,
        ...(level === 'network' ? ['--share-net'] : []),
        ...SYSTEM_MOUNTS,
        ...[...tempSize, '--tmpfs', '/tmp', '--dir', HOME, '--symlink', tsxScript(), `${EXTRA_BIN}/tsx`],
        ...mountsFor({ ...site, home, readable, secretFiles, git }),
        ...Object.entries(environment(site, tools)).flatMap((variable) => ['--setenv', ...variable]),
        ...['--chdir', workspace],
      ];
      // The options go by a descriptor, since they hold `code.env` and any user can read a command line.
      const extraInput = `${options.join('\0')}\0`;
      return await runInGroup([bwrap, '--args', '4', ...argv], {
        bash,
        cwd: '/',
        env: {},
        output,
        signal,
        extraInput,
        watch: (leader, stop) => watchLimits(leader, limits, stop),
      });
    } finally {
      noteMoves();
      output.add(Buffer.from(hidden.explain(secretFiles, output.text([]))));
      for (const path of git?.release() ?? []) {
        output.add(
          Buffer.from(`\n[The change to ${relative(workspace, path)} was undone: git could run code through it.]\n`),
        );
      }
    }
  };
}

function environment({ workspace, env }: Site, { bins }: Toolchain): Record<string, string> {
  const inherited = searchPath();
  // The order of PATH is kept. An interpreter that was reached through a shim goes ahead of the system's own.
  const folders = [
    ...inherited.filter((folder) => isWithin(folder, workspace)),
    ...bins.filter((folder) => !inherited.includes(folder)),
    ...inherited,
    ...['/usr/bin', '/bin', EXTRA_BIN],
  ];
  return { ...BLOCK_ENV, PATH: [...new Set(folders)].join(delimiter), HOME, TMPDIR: '/tmp', LANG: 'C.UTF-8', ...env };
}

const probes = new Map<string, Promise<string[]>>();

/** Proves once that bubblewrap works here. Resolves with the options that cap the temp folder, if it knows them. */
function probe(bwrap: string): Promise<string[]> {
  const attempt = (size: string[]) =>
    promisify(execFile)(bwrap, [...CONFINE, ...SYSTEM_MOUNTS, ...size, '--tmpfs', '/tmp', '/bin/sh', '-c', ':'], {
      env: {},
      timeout: PROBE_MS,
    }).then(() => size);
  let answer = probes.get(bwrap);
  if (!answer) {
    answer = attempt(['--size', String(TEMP_BYTES)])
      .catch(() => attempt([]))
      .catch((error) => {
        probes.delete(bwrap);
        throw unavailable(`bubblewrap cannot run here (${error.stderr?.trim() || messageOf(error)})`);
      });
    probes.set(bwrap, answer);
  }
  return answer;
}

function unavailable(why: string): RookeryError {
  return new RookeryError(
    'sandbox_unavailable',
    `There is no sandbox: ${why}. Install bubblewrap on Linux for 'workspace', 'read-only' or 'network', pass a Sandbox of your own as code.sandbox, or set code.sandbox to 'none' to run code unconfined.`,
  );
}
