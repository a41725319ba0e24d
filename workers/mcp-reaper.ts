// Each line of input lists a program's MCP servers by process id. The input ends when the program does, however it died.
import { createInterface } from 'node:readline';
import { parseJson } from '../src/core/text.js';
import { endFamily } from '../src/mcp/stdio/family.js';

let servers: number[] = [];
// No top-level await, which would break a program that is bundled as CommonJS before it could be told what to do.
createInterface({ input: process.stdin })
  .on('line', (line) => {
    servers = (parseJson(line) as number[]) ?? servers;
  })
  .on('close', () => void Promise.all(servers.map((pid) => endFamily(pid))));
