import { createHash } from 'node:crypto';
import type { CallToolResult, ContentBlock, Tool as ListedTool } from '@modelcontextprotocol/client';
import type { Tool } from '../core/engine.js';
import { loadPeer, RookeryError } from '../core/errors.js';
import type { Logger } from '../core/logger.js';
import { redactData } from '../core/secrets.js';
import { lenient } from '../tools/schema.js';
import { MAX_TOOL_NAME_LENGTH } from '../tools/tool.js';
import { checkServer, type McpServer, secretsOf, withoutSecrets } from './server.js';

export type { McpServer };

const HASH_LENGTH = 8;

/** Connects, and lists the server's tools. They share the connection until `close`. The signal gives up connecting. */
export async function connectMcp(
  server: McpServer,
  logger: Logger,
  signal?: AbortSignal,
): Promise<{ tools: Tool[]; close(): Promise<void> }> {
  checkServer(server, 'server');
  const { Connection } = await loadPeer('@modelcontextprotocol/client', 'MCP', () => import('./connection.js'));
  const connection = new Connection(server, logger);
  const listed = await connection.listTools(signal).catch(async (error) => {
    await connection.close();
    throw error;
  });

  // A tool that runs only as an MCP task would refuse every call.
  const callable = listed.filter(({ execution }) => execution?.taskSupport !== 'required');
  const byName = new Map(callable.map((tool) => [server.name ? `${server.name}_${tool.name}` : tool.name, tool]));
  const secrets = secretsOf(server);
  const names = [...byName.keys()];
  const tools = [...byName].map(([name, tool]): Tool<Record<string, unknown>> => {
    return Object.freeze({
      name: legalName(name, names),
      description: redactData(tool.description ?? tool.title ?? '', secrets),
      parameters: lenient(redactData(tool.inputSchema, secrets)),
      timeoutMs: server.timeoutMs,
      needsApproval: server.needsApproval ?? asksByDefault(tool, server),
      replay: tool.annotations?.readOnlyHint ? 'safe' : 'unsafe',
      execute: async (args, { signal }) =>
        redactData(resultOf(await connection.callTool(tool.name, args, signal), server), secrets),
    } satisfies Tool<Record<string, unknown>>);
  });
  return { tools, close: () => connection.close() };
}

/** Nothing where neither the server nor the user has said. */
function asksByDefault({ name, annotations }: ListedTool, { autoApprove }: McpServer): boolean | undefined {
  if (annotations?.readOnlyHint) return undefined;
  return autoApprove ? !autoApprove.includes(name) : annotations?.destructiveHint || undefined;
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

function resultOf({ content, structuredContent, isError }: CallToolResult, server: McpServer): unknown {
  const text = content.map(textOf).join('\n');
  if (!isError) return text === '' ? (structuredContent ?? '') : text;
  const reason = text || JSON.stringify(structuredContent) || 'The tool failed and gave no reason.';
  throw new RookeryError('mcp_tool_error', withoutSecrets(reason, server));
}

/** A tool's result is text, so media is named and not shown: its base64 would only cost tokens. */
function textOf(block: ContentBlock): string {
  switch (block.type) {
    case 'text':
      return block.text;
    case 'image':
    case 'audio':
      return `[${block.type}: ${block.mimeType}, ${Buffer.byteLength(block.data, 'base64')} bytes, not shown]`;
    case 'resource_link':
      return `[resource: ${block.name} at ${block.uri}]`;
    case 'resource':
      return 'text' in block.resource ? block.resource.text : `[resource: ${block.resource.uri}, binary, not shown]`;
  }
}
