import { createReadStream } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, resolve } from 'node:path';
import { text as collect } from 'node:stream/consumers';
import type { ParseError } from 'jsonc-parser';
import { boolean, name as checkName, isRecord, oneOf, record, refuse } from '../core/check.js';
import { decode } from '../core/decode.js';
import { messageOf, RookeryError } from '../core/errors.js';
import { checkServer, type McpServer } from './server.js';

const KEYS = ['command', 'args', 'env', 'cwd', 'url', 'headers', 'timeoutMs', 'needsApproval'];
/** Other clients' keys that narrow what a server may do or supply its secrets, and so cannot be passed over. */
const UNSUPPORTED_KEYS = ['envFile', 'disabledTools', 'excludeTools', 'includeTools'];
const checkTransport = oneOf('stdio', 'http', 'streamable-http', 'streamableHttp', 'streamable_http');

/** Reads the `mcpServers` file of Claude, Cursor and the like, or VS Code's `servers`. Each server is named by its key. */
export async function readMcpConfig(path: string): Promise<McpServer[]> {
  checkName(path, "readMcpConfig's path");
  try {
    const config = await parse(await collect(decode(createReadStream(path))));
    const servers = isRecord(config)
      ? (config.mcpServers ?? config.servers ?? (isRecord(config.mcp) ? config.mcp.servers : undefined))
      : undefined;
    if (!isRecord(servers)) refuse('it must hold { "mcpServers": { "name": { "command": … } } }.');
    return Object.entries(servers).flatMap(([name, entry]) => serverOf(name, entry, dirname(path)) ?? []);
  } catch (error) {
    throw new RookeryError('invalid_option', `The MCP file ${path} cannot be used: ${messageOf(error)}`);
  }
}

/** JSON with comments and trailing commas. An error gives the line but never its text, which may hold a key. */
async function parse(text: string): Promise<unknown> {
  const jsonc = await import('jsonc-parser');
  const errors: ParseError[] = [];
  const value = jsonc.parse(text, errors, { allowTrailingComma: true });
  const lineAt = (offset: number) => text.slice(0, offset).split(/\r\n?|\n/).length;
  const [first] = errors;
  if (first) refuse(`line ${lineAt(first.offset)} is not valid JSON (${jsonc.printParseErrorCode(first.error)}).`);

  const seen = new Set<string>();
  jsonc.visit(text, {
    onObjectProperty(key, offset, _length, _line, _column, pathOf) {
      const place = JSON.stringify([...pathOf(), key]);
      if (seen.has(place) && key !== '//') refuse(`line ${lineAt(offset)} repeats the key "${key}".`);
      seen.add(place);
    },
  });
  return value;
}

function serverOf(name: string, value: unknown, folder: string): McpServer | undefined {
  record(value, name);
  const entry = Object.fromEntries(Object.entries(value as object).filter(([, given]) => given !== null));
  for (const key of ['disabled', 'enabled']) if (key in entry) boolean(entry[key], `${name}.${key}`);
  if (entry.disabled === true || entry.enabled === false) return undefined;
  const transport = entry.type ?? entry.transport;
  if (transport !== undefined) checkTransport(transport, `${name}.type`);
  entry.url ??= entry.serverUrl ?? entry.httpUrl;

  const server: Record<string, unknown> = { name };
  for (const [key, given] of Object.entries(entry)) {
    // Editors write `"env": {}` whatever the kind of server.
    if (given === undefined || (typeof given === 'object' && Object.keys(given).length === 0)) continue;
    if (UNSUPPORTED_KEYS.includes(key)) refuse(`${name}.${key} is not supported.`);
    const meant = KEYS.find((known) => stem(known) === stem(key));
    if (meant === key) server[key] = expand(given, `${name}.${key}`);
    else if (meant) refuse(`${name}.${key} is not an option. Did you mean ${meant}?`);
  }
  if (Array.isArray(entry.autoApprove)) server.autoApprove = entry.autoApprove;
  if (typeof server.command === 'string') server.command = server.command.trim();
  if (typeof server.cwd === 'string') server.cwd = resolve(folder, server.cwd);
  checkServer(server, name);
  return server as unknown as McpServer;
}

/** Other clients add keys of their own, so an unknown key is passed over unless it is plainly one of ours. */
function stem(key: string): string {
  return key.toLowerCase().replace(/\s|_|s$/g, '');
}

/** Fills in variables, and takes the numbers that people write among arguments and variables for their text. */
function expand(value: unknown, path: string): unknown {
  const member = (entry: unknown, key: string | number) =>
    typeof entry === 'number' || typeof entry === 'boolean' ? String(entry) : expand(entry, `${path}.${key}`);
  if (Array.isArray(value)) return value.map(member);
  if (isRecord(value)) return Object.fromEntries(Object.entries(value).map(([key, v]) => [key, member(v, key)]));
  if (typeof value !== 'string') return value;
  const builtIn: Record<string, string> = { workspaceFolder: process.cwd(), userHome: homedir() };
  return value.replace(/\$\{(?:env:)?([\w:.-]+?)(?::-([^}]*))?\}/g, (_, name: string, fallback?: string) => {
    const found = Object.hasOwn(builtIn, name) ? builtIn[name] : process.env[name];
    return (
      (found || (fallback ?? found)) ?? refuse(`${path} needs the environment variable ${name}, which is not set.`)
    );
  });
}
