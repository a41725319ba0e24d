import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';
import type { Readable, Writable } from 'node:stream';
import { abortable, settlesWithin } from '../../core/async.js';
import type { Output } from '../output.js';
import { tolerate } from './paths.js';

/**
 * Leads the group, after closing any descriptor that this process was itself started with.
 * Descriptor 3 closes when this process dies, even by SIGKILL, and the watchdog then kills the group.
 * `cat` gives the command a true pipe: Node's are sockets, on which opening /dev/stderr fails. Both outlast the TERM
 * that ends whatever the command left in the background.
 */
const LEADER = `
for fd in /dev/fd/*; do fd=\${fd##*/}; [ "$fd" -gt 4 ] && eval "exec $fd>&-"; done
trap '' TERM
{ read -r _ <&3; kill -KILL 0; } >/dev/null 2>&1 4<&- &
exec > >(command -p cat 3<&- 4<&-)
(trap - TERM; exec "$@" 2>&1 3<&-)
status=$?
kill -TERM 0
exit $status`;

/** How long a background process that ignores TERM may keep the output open. */
const DRAIN_MS = 2000;

export interface GroupOptions {
  bash: string;
  cwd: string;
  env: NodeJS.ProcessEnv;
  output: Output;
  signal: AbortSignal;
  /** What the command may read on descriptor 4. */
  extraInput?: string;
  /** Runs beside the command, and may `stop` it with the error to reject with. Returns what ends the watch. */
  watch?(leader: number, stop: (reason: Error) => void): () => void;
}

/** Runs a command with no input in a fresh process group, and kills the group at its end. Rejects on abort. */
export async function runInGroup(
  argv: string[],
  { bash, cwd, env, output, signal, extraInput, watch }: GroupOptions,
): Promise<number> {
  signal.throwIfAborted();
  const leader = spawn(bash, ['-c', LEADER, 'rookery', ...argv], {
    cwd,
    env,
    detached: true,
    stdio: ['ignore', 'pipe', 'ignore', 'pipe', extraInput === undefined ? 'ignore' : 'pipe'],
  });
  const exited = once(leader, 'exit') as Promise<[number | null, NodeJS.Signals]>;
  // With no pid the start failed, and `exited` rejects with the cause.
  if (leader.pid === undefined) await exited;
  const stdout = leader.stdout as Readable;
  for (const stream of leader.stdio) stream?.on('error', () => {});
  stdout.on('data', (chunk) => output.add(chunk));
  const drained = new Promise((resolve) => stdout.once('close', resolve));
  (leader.stdio[4] as Writable | null)?.end(extraInput);
  const stopped = new AbortController();
  const endWatch = watch?.(leader.pid as number, (reason) => stopped.abort(reason));
  try {
    const [code, killedBy] = await abortable(abortable(exited, stopped.signal), signal);
    await abortable(settlesWithin(drained, DRAIN_MS), signal);
    return code ?? 128 + constants.signals[killedBy];
  } finally {
    endWatch?.();
    // The block may have killed its own group.
    tolerate(() => process.kill(-(leader.pid as number), 'SIGKILL'));
    for (const stream of leader.stdio) stream?.destroy();
    await settlesWithin(exited, DRAIN_MS);
  }
}
