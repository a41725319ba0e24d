// Makes Rookery's tools from those that a server lists.
import { createHash } from 'node:crypto';
import type { Tool as ListedTool } from '@modelcontextprotocol/client';
import type { Tool } from '../core/engine.js';
import type { McpServer } from '../core/mcp.js';
import { lenient } from '../tools/schema.js';
import { MAX_TOOL_NAME_LENGTH } from '../tools/tool.js';
import type { Connection } from './connection.js';
import { resultOf } from './result.js';
import { matches } from './wildcard.js';

const HASH_LENGTH = 8;

/** Only the tools hold `handle`, so it is garbage when they all are. */
export function toolsOf(server: McpServer, listed: ListedTool[], handle: { connection: Connection }): Tool[] {
  const { secrets, warn } = handle.connection.context;
  for (const key of ['includeTools', 'excludeTools'] as const) {
    const strays = server[key]?.filter((pattern) => !listed.some((tool) => isAmong([pattern], tool, server)));
    if (strays?.length) warn(`${key} names no tool that the server has: ${strays.join(', ')}`);
  }

  // A tool that runs only as an MCP task would refuse every call.
  const callable = listed.filter(({ execution }) => execution?.taskSupport !== 'required');
  const byName = new Map(callable.map((tool) => [prefixed(tool, server), tool]));
  const names = [...byName.keys()];
  const offered = [...byName].filter(([, tool]) => isOffered(tool, server));
  return offered.map(([name, tool]): Tool<Record<string, unknown>> => {
    return Object.freeze({
      name: legalName(name, names),
      description: secrets.hideInData(tool.description ?? tool.title ?? ''),
      parameters: lenient(secrets.hideInData(tool.inputSchema)),
      timeoutMs: server.timeoutMs,
      needsApproval: server.needsApproval ?? asksByDefault(tool, server),
      replay: tool.annotations?.readOnlyHint ? 'safe' : 'unsafe',
      execute: async (args, { signal }) =>
        resultOf(await handle.connection.callTool(tool, args, signal), handle.connection.context.secrets),
    } satisfies Tool<Record<string, unknown>>);
  });
}

function prefixed({ name }: ListedTool, server: McpServer): string {
  return server.name ? `${server.name}_${name}` : name;
}

/** A pattern may match the server's own name for a tool, or the prefixed name that the model sees. */
function isAmong(patterns: string[], tool: ListedTool, server: McpServer): boolean {
  const long = prefixed(tool, server);
  return patterns.some((pattern) => [tool.name, long, legalName(long, [])].some((name) => matches(pattern, name)));
}

function isOffered(tool: ListedTool, server: McpServer): boolean {
  const { includeTools = ['*'], excludeTools = [] } = server;
  return isAmong(includeTools, tool, server) && !isAmong(excludeTools, tool, server);
}

/** Whether a tool needs approval. Returns undefined if neither the server's annotations nor `autoApprove` decide it. */
function asksByDefault({ name, annotations }: ListedTool, { autoApprove }: McpServer): boolean | undefined {
  if (annotations?.readOnlyHint) return undefined;
  if (autoApprove) return !autoApprove.some((pattern) => matches(pattern, name));
  return annotations?.destructiveHint || undefined;
}

/** The same whatever order the server lists its tools in, so that a resumed run finds each again. */
function legalName(name: string, all: string[]): string {
  const mend = (text: string) => text.replace(/[^\w-]/g, '_');
  const mended = mend(name);
  const clashes = mended !== name && all.some((other) => other !== name && mend(other) === mended);
  if (!clashes && mended !== '' && mended.length <= MAX_TOOL_NAME_LENGTH) return mended;
  const hash = createHash('sha256').update(name).digest('hex').slice(0, HASH_LENGTH);
  return `${mended.slice(0, MAX_TOOL_NAME_LENGTH - HASH_LENGTH - 1)}_${hash}`;
}
