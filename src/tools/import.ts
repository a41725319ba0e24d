import { existsSync } from 'node:fs';
import { createRequire, Module } from 'node:module';
import { fileURLToPath } from 'node:url';
import { isRecord } from '../core/check.js';
import { describeError, RookeryError } from '../core/errors.js';
import { packageEntry } from '../threads/entry.js';

const AS_MODULE = 'rename your file to .mts or .mjs, or set "type": "module" in its package.json.';

let registered: Promise<void> | undefined;

export function assertExists(url: URL): void {
  if (!existsSync(url)) throw new RookeryError('module_not_found', `There is no file at ${fileURLToPath(url)}.`);
}

/** The exports of a user's TypeScript or JavaScript file, as `tsx` would run it. */
export async function importModule(url: URL): Promise<Record<string, unknown>> {
  assertExists(url);
  registered ??= registerTsx();
  await registered;
  const exports = await import(url.href).catch((error) => {
    throw withAdvice(error);
  });
  // An ES module that was compiled to CommonJS arrives whole as the default export.
  return isRecord(exports.default) && exports.default.__esModule ? exports.default : exports;
}

async function registerTsx(): Promise<void> {
  const entry = packageEntry();
  const [esm, commonJs, exports] = await Promise.all([
    import('tsx/esm/api'),
    import('tsx/cjs/api'),
    import(entry.href),
  ]);
  // For `require`, tsx would compile a second Rookery, whose `llm()` and `instrument()` know of no item or budget.
  const path = fileURLToPath(entry);
  createRequire(entry).cache[path] = Object.assign(new Module(path), { exports, loaded: true });
  commonJs.register();
  esm.register();
}

/** tsx compiles a file of a CommonJS package to CommonJS, in which these two things cannot be done. */
function withAdvice(cause: unknown): unknown {
  const { code, message } = describeError(cause);
  if (message.includes('Top-level await is currently not supported'))
    return new Error(`${message}\nOnly an ES module can await at the top level: ${AS_MODULE}`, { cause });
  if (code === 'ERR_PACKAGE_PATH_NOT_EXPORTED')
    return new Error(`${message}\nIf only an ES module can import that package, ${AS_MODULE}`, { cause });
  return cause;
}
