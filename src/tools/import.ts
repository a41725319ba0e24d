import { existsSync } from 'node:fs';
import module, { type ResolveFnOutput } from 'node:module';
import { fileURLToPath } from 'node:url';
import { isRecord } from '../core/check.js';
import { RookeryError } from '../core/errors.js';
import { moduleHooksEntry } from '../threads/entry.js';
import { isUndeclaredModule, withTrueFormat } from './format.js';

type Resolve = (specifier: string, context: object) => ResolveFnOutput;

/** From Node 22.15 on. */
interface SyncHooks {
  registerHooks?(hooks: { resolve(specifier: string, context: object, next: Resolve): ResolveFnOutput }): void;
}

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
  // After tsx's hooks, so as to have the last word.
  if (isUndeclaredModule(url)) registerTrueFormats();
  const exports = await import(url.href);
  // An ES module that was compiled to CommonJS arrives whole as the default export.
  return isRecord(exports.default) && exports.default.__esModule ? exports.default : exports;
}

async function registerTypeScript(): Promise<void> {
  const [esm, commonJs] = await Promise.all([import('tsx/esm/api'), import('tsx/cjs/api')]);
  commonJs.register();
  esm.register();
}

function registerTrueFormats(): void {
  const { registerHooks } = module as SyncHooks;
  if (registerHooks) registerHooks({ resolve: (specifier, context, next) => withTrueFormat(next(specifier, context)) });
  else module.register(moduleHooksEntry());
}
