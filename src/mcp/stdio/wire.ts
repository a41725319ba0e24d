// A transport to a subprocess. The official one cannot give it a process group, and hangs up on all for one long message.
import type { ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { serializeMessage, type Transport } from '@modelcontextprotocol/client';
import { getDefaultEnvironment } from '@modelcontextprotocol/client/stdio';
import spawn from 'cross-spawn';
import { deferred } from '../../core/async.js';
import { describeError } from '../../core/errors.js';
import type { StdioMcpServer } from '../../core/mcp.js';
import type { Wire, WireContext } from '../wire.js';
import { endFamily } from './family.js';
import { messageReader } from './reader.js';
import { reapIfOrphaned } from './reaper.js';

/** How long to read on after a server has died. A subprocess of its own may hold the pipes open for ever. */
const LAST_WORDS_MS = 100;
const STDERR_TAIL = 1_000;
/** More is kept than is shown, so that a secret which lies across the cut is still whole when it is hidden. */
const STDERR_KEPT = 16_000;

export function stdioWire(server: StdioMcpServer, { secrets, debug, warn }: WireContext): Wire {
  const { command, args = [], env, cwd } = server;
  const closed = deferred();
  let child: ChildProcess | undefined;
  let release: (() => void) | undefined;
  let ended: Promise<void> | undefined;
  /** How the process ended, unless it was asked to. */
  let death: string | undefined;
  let stderr = '';

  async function end(): Promise<void> {
    if (child?.pid === undefined) return;
    const { pid, stdin } = child;
    await endFamily(pid, { hasExited: death !== undefined, askToLeave: () => stdin?.end() });
    release?.();
    await closed.promise;
  }

  const transport: Transport = {
    async start() {
      if (ended) throw new Error('the connection was closed.');
      const started = spawn(command, args, {
        env: environmentWith(env),
        cwd,
        // A process group of its own, by which the real server is found even when its launcher has gone.
        detached: process.platform !== 'win32',
        windowsHide: true,
      });
      child = started;
      if (started.pid !== undefined) release = reapIfOrphaned(started.pid, warn);
      const read = messageReader((message) => transport.onmessage?.(message), debug);
      started.stdout?.on('data', read);
      started.stderr?.setEncoding('utf8').on('data', (text: string) => {
        stderr = (stderr + text).slice(-STDERR_KEPT);
        debug(text);
      });
      for (const source of [started, ...(started.stdio ?? [])]) source?.on('error', debug);
      started.once('exit', (code, signal) => {
        if (!ended) death = signal ?? `exit code ${code}`;
        setTimeout(() => started.stdio.map((pipe) => pipe?.destroy()), LAST_WORDS_MS).unref();
      });
      started.once('close', () => {
        closed.resolve();
        transport.onclose?.();
      });
      await once(started, 'spawn');
    },
    // A write that fails means that the server has gone, which `close` reports with its exit code.
    send: async (message) => void child?.stdin?.write(serializeMessage(message)),
    close: () => (ended ??= end()),
  };

  return {
    transport,
    close: transport.close,

    explain(error) {
      if (describeError(error).code === 'ENOENT') {
        if (cwd !== undefined && !existsSync(cwd)) return `its folder ${cwd} does not exist.`;
        return `its command was not found. ${/\s/.test(command) ? 'Put arguments in args.' : `Is ${command} on the PATH?`}`;
      }
      if (!death) return undefined;
      const lastWords = secrets.hideInError(stderr).slice(-STDERR_TAIL).trim();
      return `it ended with ${death}.${lastWords && ` It last wrote: ${lastWords}`}`;
    },
  };
}

/** Windows ignores the case of a variable's name, and would keep the inherited `PATH` over a given `Path`. */
function environmentWith(given: Record<string, string> = {}): Record<string, string> {
  const replaced = process.platform === 'win32' ? Object.keys(given).map((name) => name.toUpperCase()) : [];
  const inherited = Object.entries(getDefaultEnvironment()).filter(([name]) => !replaced.includes(name));
  return { ...Object.fromEntries(inherited), ...given };
}
