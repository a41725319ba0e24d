// The `--config` file: a module whose default export is engine options.
import { isUtf8 } from 'node:buffer';
import { readFile, stat } from 'node:fs/promises';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Awaitable } from '../core/async.js';
import { type Check, isRecord } from '../core/check.js';
import type { CodeOptions } from '../core/code.js';
import type { EngineOptions, Tool } from '../core/engine.js';
import { messageOf, RookeryError } from '../core/errors.js';
import type { McpServer } from '../core/mcp.js';
import { McpConnections } from '../mcp/connect.js';
import type { RuntimeOptions } from '../open.js';
import { defaultLogger } from '../runtime/logger.js';
import { checkEngineOptions } from '../runtime/options/checks.js';
import { importModule } from '../tools/import.js';
import { settled } from '../tools/tool-set.js';
import { beforeExit } from './exit.js';
import { sendSpans } from './tracing.js';

/** Engine options, none of which is a function of a task's context. */
export interface FixedOptions extends EngineOptions {
  systemPrompt?: string;
  tools?: Iterable<Tool>;
  code?: CodeOptions;
}

/** A config is read before the command has a runtime to keep the connection. */
function connectUntilExit(server: McpServer): Promise<Tool[]> {
  const connections = new McpConnections(defaultLogger(), new AbortController().signal);
  beforeExit(() => connections.close());
  return connections.connect(server);
}

/** A command gives its tasks no context, so each function need be called only once. */
export async function fixed({ systemPrompt, tools, code, ...rest }: EngineOptions): Promise<FixedOptions> {
  const task = { context: undefined, mcp: connectUntilExit };
  const called = async <T>(option: T | ((given: typeof task) => Awaitable<T>)) =>
    option instanceof Function ? option(task) : option;
  const options = {
    ...rest,
    systemPrompt: await called(systemPrompt),
    tools: await called(tools),
    code: code && { ...code, workspace: await called(code.workspace) },
  };
  checkEngineOptions(options, 'config');
  return { ...options, tools: options.tools && (await settled(options.tools, undefined)) };
}

export interface Config {
  /** The default export. */
  engine: FixedOptions;
  /** The export named `runtime`. `createRuntime` checks it. */
  runtime: RuntimeOptions;
}

export async function loadConfig(path: string | undefined): Promise<Config> {
  if (path === undefined) return { engine: {}, runtime: {} };
  const form = "be engine options, as in `export default { model: 'gpt-4o' }`";
  const { main, runtime } = await readConfig<EngineOptions>(path, checkEngineOptions, form);
  return { engine: await fixed(main), runtime };
}

/** `main` is the default export, and `form` says what that must do. */
export async function readConfig<Main>(path: string, check: Check, form: string) {
  try {
    const { default: main, runtime = {}, ...others } = await exportsOf(resolve(path));
    if (!isRecord(main)) throw new Error(`its default export must ${form}.`);
    if (!isRecord(runtime)) throw new Error('its export named runtime must be an object.');
    if (runtime.ledger) throw new Error('name the ledger with --ledger or ROOKERY_LEDGER, where every command looks.');
    check(main, 'config');
    if (runtime.tracing) beforeExit(sendSpans);
    return { main: main as Main, runtime: runtime as RuntimeOptions, others };
  } catch (cause) {
    throw new RookeryError('invalid_config', `The config file ${path} cannot be used: ${messageOf(cause)}`, { cause });
  }
}

async function exportsOf(file: string): Promise<Record<string, unknown>> {
  if (!(await stat(file).catch(() => undefined))?.isFile()) throw new Error('there is no such file.');
  if (!/\.[cm]?[jt]s$/.test(file))
    throw new Error('it must be a TypeScript or JavaScript module (.ts, .mts, .js, .mjs or .cjs).');
  const source = await readFile(file);
  if (!isUtf8(source) || source.includes(0)) throw new Error('it must be saved as UTF-8.');
  // Read as CommonJS, such a file would give empty options, and the run would go ahead without its gate.
  if (!source.includes('export')) throw new Error('it exports nothing.');
  const exports = await importModule(pathToFileURL(file));
  return { ...exports, default: await exports.default };
}
