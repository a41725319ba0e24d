import type { ChildProcess } from 'node:child_process';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { existsSync } from 'node:fs';
import type { Readable } from 'node:stream';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { deferred, settlesWithin } from '../core/async.js';
import { describeError } from '../core/errors.js';
import { kill, killTrees, withDescendants } from '../tools/isolation/subprocesses.js';
import { type LocalServer, withoutSecrets } from './server.js';
import type { Wire } from './wire.js';

/** How long a server gets to leave: once after its stdin closes, and again after SIGTERM. */
const GRACE_MS = 500;
/** How long to read on after a server has died. A subprocess of its own may hold the pipes open for ever. */
const LAST_WORDS_MS = 100;
const STDERR_TAIL = 1_000;
/** More is kept than is shown, so that a secret which lies across the cut is still whole when it is hidden. */
const STDERR_KEPT = 16_000;

/** The official transport hears only that the pipes closed, not that the process exited or how. Node announces it. */
class WatchedTransport extends StdioClientTransport {
  child: ChildProcess | undefined;

  override start(): Promise<void> {
    const watch = (message: unknown) => {
      const { process: child } = message as { process: ChildProcess };
      const hangUp = () => child.stdio.map((pipe) => pipe?.destroy());
      this.child = child.once('exit', () => setTimeout(hangUp, LAST_WORDS_MS).unref());
    };
    subscribe('child_process', watch);
    const started = super.start();
    unsubscribe('child_process', watch);
    return started;
  }
}

export function stdioWire(server: LocalServer, onStderr: (text: string) => void): Wire {
  const { command, args, env, cwd } = server;
  const transport = new WatchedTransport({ command, args, env, cwd, stderr: 'pipe' });
  const closed = deferred();
  let stderr = '';

  transport.onclose = closed.resolve;
  (transport.stderr as Readable).setEncoding('utf8').on('data', (text: string) => {
    stderr = (stderr + text).slice(-STDERR_KEPT);
    onStderr(text);
  });

  return {
    transport,

    explain(error) {
      if (describeError(error).code === 'ENOENT') {
        if (cwd !== undefined && !existsSync(cwd)) return `its folder ${cwd} does not exist.`;
        return `its command was not found. ${/\s/.test(command) ? 'Put arguments in args.' : `Is ${command} on the PATH?`}`;
      }
      const { child } = transport;
      const ending = child?.signalCode ?? (child?.exitCode == null ? undefined : `exit code ${child.exitCode}`);
      if (!ending || child?.pid === undefined) return undefined;
      const lastWords = withoutSecrets(stderr, server).slice(-STDERR_TAIL).trim();
      return `it ended with ${ending}.${lastWords && ` It last wrote: ${lastWords}`}`;
    },

    async close() {
      const { child } = transport;
      const pid = child?.exitCode === null && child.signalCode === null ? child.pid : transport.pid;
      if (!pid) return transport.close();
      // `npx` and shells put the real server further down, where the transport's own signals do not reach.
      const family = [...(await withDescendants([pid]))];
      const closing = transport.close();
      if (!(await settlesWithin(closed.promise, GRACE_MS)) && process.platform !== 'win32') {
        for (const member of family) kill(member, 'SIGTERM');
        await settlesWithin(closed.promise, GRACE_MS);
      }
      await killTrees(family);
      await closing;
    },
  };
}
