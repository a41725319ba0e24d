import { existsSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { isRecord } from '../core/check.js';
import { RookeryError } from '../core/errors.js';

let typeScript: Promise<void> | undefined;

export function assertExists(url: URL): void {
  if (!existsSync(url)) throw new RookeryError('module_not_found', `There is no file at ${fileURLToPath(url)}.`);
}

/** The exports of a user's TypeScript or JavaScript file, whether it is an ES module or CommonJS. */
export async function importModule(url: URL): Promise<Record<string, unknown>> {
  assertExists(url);
  if (/\.[cm]?tsx?$/.test(url.pathname)) {
    typeScript ??= registerTypeScript();
    await typeScript;
  }
  const exports = await import(url.href);
  // An ES module that was compiled to CommonJS arrives whole as the default export.
  return isRecord(exports.default) && exports.default.__esModule ? exports.default : exports;
}

async function registerTypeScript(): Promise<void> {
  const [esm, commonJs] = await Promise.all([import('tsx/esm/api'), import('tsx/cjs/api')]);
  commonJs.register();
  esm.register();
}
