// A program that is killed can clean nothing up. So one small process waits for it to end, and then ends its servers.
import { type ChildProcess, spawn } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { getDefaultEnvironment } from '@modelcontextprotocol/client/stdio';
import { mcpReaperEntry } from '../../threads/entry.js';

const servers = new Set<number>();
let reaper: ChildProcess | undefined;

/** Returns a function to call when the server has exited. The reaper runs only while there is a server. */
export function reapIfOrphaned(pid: number, warn: (text: string) => void): () => void {
  servers.add(pid);
  reaper ??= start(warn);
  tell();
  return () => {
    servers.delete(pid);
    tell();
    if (servers.size > 0) return;
    reaper?.kill('SIGKILL');
    reaper = undefined;
  };
}

function tell(): void {
  reaper?.stdin?.write(`${JSON.stringify([...servers])}\n`);
}

function start(warn: (text: string) => void): ChildProcess {
  const child = spawn(process.execPath, [fileURLToPath(mcpReaperEntry())], {
    env: { ...getDefaultEnvironment(), ELECTRON_RUN_AS_NODE: '1' },
    // Out of reach of Ctrl-C, and of a signal to the program's whole group.
    detached: true,
    windowsHide: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  const lost = () => {
    if (reaper !== child) return;
    reaper = undefined;
    warn('the cleanup process has exited, so MCP servers may keep running if this program crashes');
  };
  child.stdin?.on('error', lost);
  return child.on('error', lost).on('exit', lost);
}
