import { readFileSync, readlinkSync } from 'node:fs';
import { hostname } from 'node:os';
import { describeError } from '../core/errors.js';

export interface ProcessId {
  pid: number;
  host: string;
  /** Equal for two processes only if each can look the other up by pid. Absent when that cannot be told. */
  space?: string;
  /** When the process started, in the kernel's ticks, which tells it from a later one with the same pid. */
  started?: string;
}

function readStat(pid: number | 'self') {
  const text = readFileSync(`/proc/${pid}/stat`, 'utf8');
  // The command's name comes second, and may hold spaces and brackets.
  const fields = text.slice(text.lastIndexOf(')') + 2).split(' ');
  return { pid: Number.parseInt(text, 10), state: fields[0], started: fields[19] };
}

export function thisProcess(): ProcessId {
  const self = { pid: process.pid, host: hostname() };
  if (process.platform !== 'linux') return { ...self, space: self.host };
  try {
    const { pid, started } = readStat('self');
    // This /proc was mounted for another pid namespace, so it says nothing about our neighbours.
    if (pid !== self.pid) return self;
    const boot = readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim();
    return { ...self, started, space: `${self.host} ${boot} ${readlinkSync('/proc/self/ns/pid')}` };
  } catch {
    return self;
  }
}

/** True only when it is certain. Otherwise the lease has to run out. */
export function hasDied(other: ProcessId, self: ProcessId): boolean {
  if (!self.space || other.space !== self.space) return false;
  try {
    process.kill(other.pid, 0);
  } catch (error) {
    if (describeError(error).code === 'ESRCH') return true;
  }
  try {
    const { state, started } = readStat(other.pid);
    return state === 'Z' || state === 'X' || started !== other.started;
  } catch {
    return false;
  }
}
