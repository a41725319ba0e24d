// Each line of input lists a program's MCP servers by process id. The input ends when the program does, however it died.
import { createInterface } from 'node:readline';
import { parseJson } from '../src/core/text.js';
import { endFamily } from '../src/mcp/stdio/family.js';

let servers: number[] = [];
for await (const line of createInterface({ input: process.stdin })) servers = (parseJson(line) as number[]) ?? servers;
await Promise.all(servers.map((pid) => endFamily(pid)));
