// Figures and statuses, worded the same by every command.
import { isRecord } from '../../core/check.js';
import { nameOf, pathOf } from '../../core/ids.js';
import { isPause } from '../../core/result.js';
import { tokensOf, type Usage } from '../../core/usage.js';
import type { Colour } from './paint.js';
import { exact, oneLine, safeJson } from './text.js';

export function time(ms: number): string {
  if (ms < 999.5) return `${Math.max(0, Math.round(ms))}ms`;
  if (ms < 59_950) return `${(ms / 1000).toFixed(1)}s`;
  const seconds = Math.round(ms / 1000);
  const [whole, unit, part] = seconds < 3600 ? [seconds, 'm', 's'] : [Math.floor(seconds / 60), 'h', 'm'];
  return `${Math.floor(whole / 60)}${unit}${String(whole % 60).padStart(2, '0')}${part}`;
}

/** In local time. */
export function dateOf(at: number): string {
  // A sleep may end later than the last date that can be shifted, and a year may have six digits.
  const time = Math.min(at, 8e15);
  return new Date(time - new Date(time).getTimezoneOffset() * 60_000).toISOString().slice(0, -8).replace('T', ' ');
}

export function count(n: number): string {
  return n.toLocaleString('en-US');
}

export function tokens(usage: Usage): string {
  const n = tokensOf(usage);
  if (n < 1000) return String(n);
  return n < 999_950 ? `${(n / 1000).toFixed(1)}k` : `${(n / 1e6).toFixed(2)}M`;
}

/** `~` marks an estimate, and `+` a cost that leaves out tokens with no known price. */
export function cost({ costUsd, estimated, unpriced }: Usage): string {
  if (unpriced && costUsd === 0) return 'no price';
  return `${estimated ? '~' : ''}$${costUsd.toFixed(costUsd < 1 ? 4 : 2)}${unpriced ? '+' : ''}`;
}

export function markOf(status: string): { mark: string; colour: Colour } {
  if (status === 'completed') return { mark: '✓', colour: 'green' };
  if (status === 'running') return { mark: '•', colour: 'cyan' };
  if (status === 'idle' || status === 'queued' || status === 'cancelled') return { mark: '–', colour: 'dim' };
  if (isPause(status) || status === 'suspended' || status === 'interrupted') return { mark: '‖', colour: 'yellow' };
  return { mark: '✗', colour: 'red' };
}

/** An engine's id as people read it. A command that is printed to be copied has the id itself. */
export function fullName(id: string): string {
  return oneLine(pathOf(id));
}

/** An engine's name without its ancestors. */
export function lastName(id: string): string {
  return oneLine(nameOf(id));
}

/** An engine's full name without its run, unless it is the root. */
export function pathInRun(id: string): string {
  return oneLine(pathOf(id).slice(id.indexOf('/') + 1));
}

/** A call in a few words: the tool's name, and the start of the text among its arguments. */
export function gist(name: string, args: unknown): string {
  const values = (isRecord(args) ? Object.values(args) : [args]).filter((value) => typeof value === 'string');
  return oneLine([name, ...values.slice(0, 2)].map((text) => text.slice(0, 200)).join(' '));
}

/**
 * All of a call's arguments. Text of several lines is prefixed with a bar, so that no line can be mistaken for another
 * argument.
 */
export function argumentLines(args: unknown): string[] {
  if (!isRecord(args)) return [`  ${safeJson(args)}`];
  return Object.entries(args).flatMap(([key, value]) => {
    const label = `  ${/^[\w-]+$/.test(key) ? key : safeJson(key)}:`;
    if (typeof value !== 'string' || !value.includes('\n')) return [`${label} ${safeJson(value)}`];
    return [label, ...value.split('\n').map((line) => `  │ ${exact(line)}`)];
  });
}
