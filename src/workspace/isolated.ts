// How workspace tools follow an engine into its copy.
import { join, relative } from 'node:path';
import { placeOf } from '../code/sandbox/copies.js';
import { isWithin } from '../code/sandbox/paths.js';
import type { Tool } from '../core/engine.js';

interface Reach {
  /** A real path. */
  folder: string;
  /** All that the tool does is change files there. */
  edits: boolean;
}

/** Registered, because a config file may import another copy of this package than the one that runs it. */
const REACH = Symbol.for('rookery.tool.reach');

/** The mark is on `execute`, so it follows `{ ...tool }` and is gone from a copy with an `execute` of its own. */
export function withReach<Execute extends object>(execute: Execute, reach: Reach): Execute {
  return Object.assign(execute, { [REACH]: reach });
}

/** Returns undefined unless this is a workspace tool. */
export function reachOf(tool: Tool): Reach | undefined {
  return (tool.execute as { [REACH]?: Reach })[REACH];
}

/** Where `folder` is in the copy. Returns undefined if the copy does not contain it. */
export function inCopy(copy: string | undefined, folder: string): string | undefined {
  if (copy === undefined) return undefined;
  const holder = [copy, ...placeOf(copy).originals].find((each) => isWithin(folder, each));
  return holder && join(copy, relative(holder, folder));
}

const FOR_TASK = Symbol.for('rookery.tool.forTask');

type ForTask = (task: { context: unknown }) => Promise<Tool['execute']>;

/** The `execute` of a tool whose folder depends on the task. An engine puts the task's own in its place. */
export function perTaskExecute(forTask: ForTask): Tool['execute'] {
  const execute: Tool['execute'] = async (args, given) => (await forTask({ context: given?.context }))(args, given);
  return Object.assign(execute, { [FOR_TASK]: forTask });
}

export function forTaskOf(tool: Tool): ForTask | undefined {
  return (tool.execute as { [FOR_TASK]?: ForTask })[FOR_TASK];
}
