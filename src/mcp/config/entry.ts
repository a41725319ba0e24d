// Makes a server's options from its entry in another client's file.
import { resolve } from 'node:path';
import { parseEnv } from 'node:util';
import * as check from '../../core/check.js';
import type { McpServer } from '../../core/mcp.js';
import { checkServer } from '../server.js';
import { limitsIn } from './entry-rules.js';
import { readText } from './parse.js';
import { Unsupported } from './unsupported.js';
import { expand, variable } from './variables.js';

type Fields = Record<string, unknown>;

const KEYS = ['command', 'args', 'env', 'cwd', 'url', 'headers', 'timeoutMs', 'idleMs', 'needsApproval', 'envFile'];
const SWITCHES = { disabled: true, enabled: false, isActive: false };
const TRANSPORTS = /^(stdio|local|http|streamable[-_]?http|sse)$/i;

/** Returns undefined for a server that is switched off. */
export async function serverOf(name: string, value: unknown, folder: string): Promise<McpServer | undefined> {
  check.record(value, name);
  const entry = Object.fromEntries(Object.entries(value as object).filter(([, given]) => given !== null));
  if (isOff(entry, name)) return undefined;
  const transport = transportOf(entry, name);
  const limits = limitsIn(entry, name);
  entry.url ??= entry.serverUrl ?? entry.httpUrl;
  entry.headers ??= entry.http_headers;

  const own: Fields = {};
  for (const [key, given] of Object.entries(entry)) {
    // Editors write `"env": {}` whatever the kind of server.
    if (given === undefined || (typeof given === 'object' && Object.keys(given).length === 0)) continue;
    const meant = KEYS.find((known) => stem(known) === stem(key));
    if (meant === key) own[key] = expand(given, `${name}.${key}`);
    else if (meant) check.refuse(`${name}.${key} is not an option. Did you mean ${meant}?`);
  }
  const { envFile, ...options } = own;
  const server: Fields = { name, ...options, ...limits, ...(transport === 'sse' && { transport }) };
  if (typeof server.command === 'string') server.command = server.command.trim();
  if (typeof server.cwd === 'string') server.cwd = resolve(folder, server.cwd);
  addDefaults(server, 'env', { ...(await envIn(envFile, name, folder)), ...forwardedEnv(entry, name) });
  addDefaults(server, 'headers', headersFromEnv(entry, name));
  checkServer(server, name);
  return server as unknown as McpServer;
}

/** Other clients add keys of their own, so an unknown key is passed over unless it is plainly one of ours. */
function stem(key: string): string {
  return key.toLowerCase().replace(/\s|_|s$/g, '');
}

function isOff(entry: Fields, name: string): boolean {
  return Object.entries(entry).some(([key, given]) => {
    const [, off] = Object.entries(SWITCHES).find(([known]) => stem(known) === stem(key)) ?? [];
    if (off !== undefined) check.boolean(given, `${name}.${key}`);
    return off !== undefined && given === off;
  });
}

function transportOf({ type, transport, transportType }: Fields, name: string): string | undefined {
  const given = type ?? transport ?? transportType;
  if (given === undefined) return undefined;
  const kind = typeof given === 'string' ? given.trim().toLowerCase() : '';
  if (TRANSPORTS.test(kind)) return kind;
  throw new Unsupported(`${name}.type must be 'stdio', 'http' or 'sse'${kind && `, not '${kind.slice(0, 24)}'`}.`);
}

function addDefaults(server: Fields, key: string, defaults: Fields): void {
  const given = server[key] ?? {};
  if (Object.keys(defaults).length > 0 && check.isRecord(given)) server[key] = { ...defaults, ...given };
}

async function envIn(file: unknown, name: string, folder: string): Promise<object> {
  if (file === undefined) return {};
  check.name(file, `${name}.envFile`);
  const path = resolve(folder, String(file));
  const text = await readText(path).catch(({ code }) =>
    check.refuse(`${name}.envFile ${path} cannot be read (${code}).`),
  );
  return parseEnv(text);
}

/** Codex's list of the variables to pass on, where they are set. */
function forwardedEnv({ env_vars: names = [] }: Fields, name: string): Fields {
  check.listOf(check.string)(names, `${name}.env_vars`);
  return Object.fromEntries(Object.entries(process.env).filter(([key]) => (names as string[]).includes(key)));
}

/** Codex's headers whose values are in variables. */
function headersFromEnv({ env_http_headers: named = {}, bearer_token_env_var: token }: Fields, name: string): Fields {
  check.mapOf(check.string)(named, `${name}.env_http_headers`);
  const headers = Object.entries(named as Record<string, string>).map(([header, key]) => [header, process.env[key]]);
  if (token) headers.push(['Authorization', `Bearer ${variable(token, `${name}.bearer_token_env_var`)}`]);
  return Object.fromEntries(headers.filter(([, value]) => value));
}
