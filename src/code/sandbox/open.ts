import { delimiter, dirname } from 'node:path';
import { abortable } from '../../core/async.js';
import type { Sandbox, SandboxLevel } from '../../core/code.js';
import { RookeryError } from '../../core/errors.js';
import { redact } from '../../core/text.js';
import { bubblewrap } from './bubblewrap.js';
import { placeOf } from './copies.js';
import { runInGroup } from './group.js';
import { findProgram, searchPath } from './paths.js';
import { BLOCK_ENV, type Runner, type Site } from './runner.js';
import { tsxScript } from './toolchain.js';

/** Rejects if the sandbox cannot be had. It never falls back to a weaker one. */
export async function openSandbox(sandbox: SandboxLevel | Sandbox, site: Site): Promise<Runner> {
  if (typeof sandbox === 'object') return usersOwn(sandbox, site);
  if (sandbox === 'none') return unconfined(site);
  return bubblewrap(sandbox, { ...site, readable: [...site.readable, ...placeOf(site.workspace).readable] });
}

function usersOwn(sandbox: Sandbox, { workspace }: Site): Runner {
  return async ({ argv, output, signal }) => {
    signal.throwIfAborted();
    const result = await abortable(sandbox.run(argv, { cwd: workspace, signal }), signal);
    if (typeof result?.output !== 'string' || !Number.isInteger(result.exitCode)) {
      throw new RookeryError(
        'invalid_option',
        'code.sandbox.run must resolve with { output: string, exitCode: number }.',
      );
    }
    output.add(Buffer.from(result.output));
    return result.exitCode;
  };
}

function unconfined({ workspace, env, secrets }: Site): Runner {
  const bash = process.platform === 'win32' ? undefined : findProgram('bash', searchPath());
  if (!bash) {
    throw new RookeryError(
      'sandbox_unavailable',
      "code.sandbox 'none' needs bash and process groups. Run under WSL 2 on Windows, or pass a Sandbox of your own.",
    );
  }
  return ({ argv, output, signal }) => {
    const inherited = Object.entries(process.env).filter(([, value = '']) => redact(value, secrets()) === value);
    const PATH = [...searchPath(), dirname(process.execPath)].join(delimiter);
    return runInGroup(argv[0] === 'tsx' ? [process.execPath, tsxScript(), ...argv.slice(1)] : argv, {
      bash,
      cwd: workspace,
      env: { ...Object.fromEntries(inherited), ...BLOCK_ENV, PATH, ...env },
      output,
      signal,
    });
  };
}
