import * as check from '../core/check.js';
import { longestFirst, secretsIn } from '../core/secrets.js';
import { redact } from '../core/text.js';

interface CommonOptions {
  /** Prefixes the names of its tools: `files` makes `files_read_file`. */
  name?: string;
  /** For each call. */
  timeoutMs?: number;
  /** Holds every call of every one of its tools, or none. By default, those that it marks as destructive are held. */
  needsApproval?: boolean;
  /** The tools that run unasked, by the server's own names. Any other is held, unless it is marked read-only. */
  autoApprove?: string[];
}

/** A server that Rookery starts, and speaks to over stdio. */
export interface LocalServer extends CommonOptions {
  command: string;
  args?: string[];
  /** Added to the few variables that a server inherits, such as `PATH` and `HOME`. */
  env?: Record<string, string>;
  cwd?: string;
}

/** A server that speaks streamable HTTP. */
export interface RemoteServer extends CommonOptions {
  url: string | URL;
  headers?: Record<string, string>;
}

export type McpServer = LocalServer | RemoteServer;

const COMMON: check.Checks<CommonOptions> = {
  name: check.name,
  timeoutMs: check.milliseconds(1),
  needsApproval: check.boolean,
  autoApprove: check.listOf(check.string),
};

const LOCAL: check.Checks<LocalServer> = {
  ...COMMON,
  command: check.name,
  args: check.listOf(check.string),
  env: check.mapOf(check.string),
  cwd: check.name,
};

const REMOTE: check.Checks<RemoteServer> = {
  ...COMMON,
  url: check.is('an http: or https: URL with no user name or password', (value) => {
    const url = URL.parse(String(value));
    return url !== null && /^https?:$/.test(url.protocol) && !url.username && !url.password;
  }),
  headers: check.mapOf((value, path) => {
    check.string(value, path);
    if (/[^\t -\xff]/.test(value as string)) check.refuse(`${path} has a line break or a character that HTTP forbids.`);
  }),
};

export const checkServer: check.Check = (value, path) => {
  check.shape({ ...LOCAL, ...REMOTE })(value, path);
  const { command, url } = value as Record<string, unknown>;
  if ((command === undefined) === (url === undefined)) check.refuse(`${path} must have either a command or a url.`);
  for (const [key, given] of Object.entries(value as object)) {
    if (given === undefined || key in (url === undefined ? LOCAL : REMOTE)) continue;
    check.refuse(`${path}.${key} is not an option of a server with a ${url === undefined ? 'command' : 'url'}.`);
  }
};

export function isLocal(server: McpServer): server is LocalServer {
  return (server as LocalServer).command !== undefined;
}

/** Names the server in messages. Arguments and a URL's path are left out, since either may hold a key. */
export function labelOf(server: McpServer): string {
  return server.name ?? (isLocal(server) ? server.command : new URL(server.url).host);
}

/** What the server was given that must not come back in a result. */
export function secretsOf(server: McpServer): string[] {
  if (!isLocal(server)) return secretsIn([...Object.entries(server.headers ?? {}), ['', String(server.url)]]);
  const { args = [], env = {} } = server;
  const flagBefore = (index: number) => /^-[\w-]+$/.exec(args[index - 1] ?? '')?.[0] ?? '';
  return secretsIn([...Object.entries(env), ...args.map((arg, index): [string, string] => [flagBefore(index), arg])]);
}

/** Servers echo their configuration in errors. Nothing is built on an error's text, so there every value is hidden. */
export function withoutSecrets(text: string, server: McpServer): string {
  const values = isLocal(server)
    ? Object.values(server.env ?? {})
    : [...Object.values(server.headers ?? {}), ...keysIn(new URL(server.url))];
  const bare = values.map((value) => value.replace(/^(Bearer|Basic|Token) +/i, ''));
  return redact(text, longestFirst([...values, ...bare, ...secretsOf(server)]));
}

/** Query values, both as they are meant and as they are sent, and the parts of the path that are too long to be words. */
function keysIn({ pathname, search, searchParams }: URL): string[] {
  return [...searchParams.values(), ...(search.match(/(?<==)[^&]+/g) ?? []), ...(pathname.match(/[^/]{16,}/g) ?? [])];
}
