// Rookery starts threads from its own files and loads a native addon, so it cannot run from inside a program's bundle.
import { describeError, RookeryError } from '../core/errors.js';

export function bundledError(cause: unknown): RookeryError {
  return new RookeryError(
    'bundled',
    "Rookery cannot run from inside a bundle. Keep it installed beside the bundle, and mark it as external: `--external:rookery` for esbuild, or `serverExternalPackages: ['rookery']` in next.config.js.",
    { cause },
  );
}

/**
 * The only code that a bundler sees, through the `module` condition of the package's exports, which Node does not use.
 * It loads the installed package when the program runs, in a way that bundlers do not follow.
 */
export function loadInstalled(specifier: string): unknown {
  try {
    // A CommonJS bundle has no `import.meta`.
    return process.getBuiltinModule('node:module').createRequire(import.meta.url ?? __filename)(specifier);
  } catch (error) {
    // Before 22.12, Node 22 cannot require an ES module.
    const isOutOfReach = describeError(error).code === 'MODULE_NOT_FOUND' || !process.features.require_module;
    throw isOutOfReach ? bundledError(error) : error;
  }
}
