import { dirname } from 'node:path';
import { name as checkName, isRecord, refuse } from '../../core/check.js';
import { messageOf, RookeryError } from '../../core/errors.js';
import type { McpServer } from '../../core/mcp.js';
import { serverOf } from './entry.js';
import { rulesIn } from './file-rules.js';
import { parseFile } from './parse.js';
import { Unsupported } from './unsupported.js';

/**
 * Reads the `mcpServers` file of Claude, Cursor and the like, VS Code's `servers`, or Codex's `config.toml`. Each server
 * is named by its key. One that needs what only another client has is left out, with a process warning.
 */
export async function readMcpConfig(path: string): Promise<McpServer[]> {
  checkName(path, "readMcpConfig's path");
  try {
    const parsed = await parseFile(path);
    const config = isRecord(parsed) ? parsed : {};
    const entries =
      config.mcpServers ?? config.servers ?? config.mcp_servers ?? (isRecord(config.mcp) && config.mcp.servers);
    if (!isRecord(entries)) refuse('it must hold { "mcpServers": { "name": { "command": … } } }.');

    const rules = rulesIn(config);
    const servers: McpServer[] = [];
    const skipped: string[] = [];
    for (const [name, entry] of Object.entries(entries)) {
      try {
        const server = rules.allows(name) ? await serverOf(name, entry, dirname(path)) : undefined;
        if (server) servers.push({ ...server, ...rules.limitsOf(server, name) });
      } catch (error) {
        if (!(error instanceof Unsupported)) throw error;
        skipped.push(error.message.replace(/\p{Cc}/gu, ' '));
      }
    }
    if (servers.length === 0 && skipped.length > 0) refuse(skipped.join(' '));
    for (const reason of skipped) process.emitWarning(`A server in ${path} is left out: ${reason}`, 'RookeryWarning');
    return servers;
  } catch (error) {
    throw new RookeryError('invalid_option', `The MCP file ${path} cannot be used: ${messageOf(error)}`);
  }
}
