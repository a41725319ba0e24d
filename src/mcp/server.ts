import * as check from '../core/check.js';
import type { CommonOptions, HttpMcpServer, McpServer, StdioMcpServer } from '../core/mcp.js';

const COMMON: check.Checks<CommonOptions> = {
  name: check.name,
  timeoutMs: check.milliseconds(1),
  needsApproval: check.boolean,
  autoApprove: check.listOf(check.string),
  includeTools: check.listOf(check.string),
  excludeTools: check.listOf(check.string),
  idleMs: check.milliseconds(1),
  signal: check.signal,
};

const LOCAL: check.Checks<StdioMcpServer> = {
  ...COMMON,
  command: check.name,
  args: check.listOf(check.string),
  env: check.mapOf(check.string),
  cwd: check.name,
};

const REMOTE: check.Checks<HttpMcpServer> = {
  ...COMMON,
  url: check.is('an http: or https: URL with no user name or password', (value) => {
    const url = URL.parse(String(value));
    return url !== null && /^https?:$/.test(url.protocol) && !url.username && !url.password;
  }),
  headers: check.mapOf((value, path) => {
    check.string(value, path);
    if (/[^\t -\xff]/.test(value as string)) check.refuse(`${path} has a line break or a character that HTTP forbids.`);
  }),
  transport: check.oneOf('http', 'sse'),
  authProvider: check.is('an object with tokens() and clientInformation(), or with token()', (value) => {
    const has = (method: string) => check.isRecord(value) && typeof value[method] === 'function';
    return has('token') || (has('tokens') && has('clientInformation'));
  }),
  authCallback: check.is('a URLSearchParams', (value) => value instanceof URLSearchParams),
};

export const checkServer: check.Check = (value, path) => {
  check.shape({ ...LOCAL, ...REMOTE })(value, path);
  const { command, url, authProvider, authCallback } = value as Record<string, unknown>;
  if ((command === undefined) === (url === undefined)) check.refuse(`${path} must have either a command or a url.`);
  for (const [key, given] of Object.entries(value as object)) {
    if (given === undefined || key in (url === undefined ? LOCAL : REMOTE)) continue;
    check.refuse(`${path}.${key} is not an option of a server with a ${url === undefined ? 'command' : 'url'}.`);
  }
  if (authCallback && !authProvider) check.refuse(`${path}.authCallback needs an authProvider.`);
};

export function isLocal(server: McpServer): server is StdioMcpServer {
  return (server as StdioMcpServer).command !== undefined;
}

/** Names the server in messages. Arguments and a URL's path are left out, since either may hold a key. */
export function labelOf(server: McpServer): string {
  return server.name ?? (isLocal(server) ? server.command : new URL(server.url).host);
}
