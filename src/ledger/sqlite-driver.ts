// Loads better-sqlite3, a native addon, and says what to do when the package manager has left it unusable.
import { createRequire } from 'node:module';
import type Sqlite from 'better-sqlite3';
import { describeError, RookeryError } from '../core/errors.js';
import { bundledError } from '../threads/bundled.js';
import { isBundled } from '../threads/entry.js';

/** Version 13 is built for this Node-API, and on a Node with an older one it crashes the process. */
const NODE_API_OF_13 = 10;

/** The addon is missing, or was built for another Node or system. */
const NOT_BUILT = /MODULE_NOT_FOUND|ERR_DLOPEN_FAILED|Could not locate the bindings file/;

/** Throws if the installed version would crash this Node. */
export function checkSqliteVersion(): void {
  if (Number(process.versions.napi) >= NODE_API_OF_13) return;
  const { version }: { version: string } = createRequire(import.meta.url)('better-sqlite3/package.json');
  if (Number.parseInt(version, 10) < 13) return;
  throw new RookeryError(
    'missing_dependency',
    `better-sqlite3 ${version} cannot run on Node ${process.versions.node}. Use Node 22.14 or later (not 23.0 to 23.5), or version 12: with npm, run \`npm install better-sqlite3@12\`; with pnpm, put \`overrides: { better-sqlite3: ^12 }\` and \`allowBuilds: { better-sqlite3: true, esbuild: true }\` in pnpm-workspace.yaml, and run \`pnpm install\`.`,
  );
}

export function openDatabase(path: string): Sqlite.Database {
  try {
    checkSqliteVersion();
    // Loaded with `require`, because importing a CommonJS package first parses it for its exports.
    const Database: typeof Sqlite = createRequire(import.meta.url)('better-sqlite3');
    return new Database(path, { timeout: 0 });
  } catch (cause) {
    const { code, message } = describeError(cause);
    if (!NOT_BUILT.test(`${code} ${message}`) && import.meta.url) throw cause;
    if (isBundled()) throw bundledError(cause);
    if (message.startsWith("Cannot find module 'better-sqlite3"))
      throw new RookeryError(
        'missing_dependency',
        'better-sqlite3 is missing. Install Rookery with its dependencies.',
        { cause },
      );
    throw new RookeryError(
      'missing_dependency',
      `better-sqlite3 has not been built for Node ${process.versions.node}: its install script must run. With npm, run \`npm rebuild better-sqlite3 --ignore-scripts=false\`; with pnpm, put \`allowBuilds: { better-sqlite3: true, esbuild: true }\` in pnpm-workspace.yaml, and run \`pnpm rebuild better-sqlite3\`. (${message.split('\n')[0]})`,
      { cause },
    );
  }
}
