// Runs inside a tool thread.
import { ChildProcess } from 'node:child_process';
import { existsSync, readlinkSync } from 'node:fs';
import type { SubprocessReport } from './thread.js';

/** Keeps the main thread told of this thread's subprocesses, which would otherwise survive its termination. */
export function reportSubprocesses(report: (message: SubprocessReport) => void): void {
  if (existsSync('/proc/thread-self')) report({ type: 'task', path: readlinkSync('/proc/thread-self') });

  // The `child_process` diagnostics channel fires before there is a pid, and a tool that spins never gets further.
  const prototype = ChildProcess.prototype as ChildProcess & { spawn(options: unknown): unknown };
  const { spawn } = prototype;
  const pids = new Set<number>();
  const tell = () => report({ type: 'subprocesses', pids: [...pids] });
  prototype.spawn = function (options) {
    const result = spawn.call(this, options);
    const { pid } = this;
    if (pid === undefined) return result;
    pids.add(pid);
    tell();
    this.once('exit', () => {
      pids.delete(pid);
      tell();
    });
    return result;
  };
}
