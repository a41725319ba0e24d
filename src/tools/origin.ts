import type { Tool } from '../core/engine.js';

/** A module of tools, and where it is to run. */
export type ToolModule = { url: string } & ({ isolation: 'thread' } | { isolation: 'process'; memoryMb: number });

export interface Origin {
  module: ToolModule;
  /** The tool's name in the module. A copy of the tool may go by another. */
  name: string;
}

/** Registered, because a config file may import another copy of this package than the one that runs it. */
const ORIGIN = Symbol.for('rookery.tool.origin');

/** The mark is on `execute`, so it follows `{ ...tool }` and is gone from a copy with an `execute` of its own. */
export function withOrigin(execute: Tool['execute'], origin: Origin): Tool['execute'] {
  return Object.assign(execute, { [ORIGIN]: origin });
}

/** Where a module tool comes from. Returns `undefined` for an inline one. */
export function originOf(tool: Partial<Tool>): Origin | undefined {
  return (tool.execute as { [ORIGIN]?: Origin } | undefined)?.[ORIGIN];
}

const IN_MODULE = Symbol.for('rookery.tool.asksInModule');

/**
 * A placeholder for a module tool's `needsApproval` function, which runs where the tool does. If called here, it
 * returns true.
 */
export const ASK_THE_MODULE = Object.assign(() => true, { [IN_MODULE]: true });

export function asksTheModule({ needsApproval }: Partial<Tool>): boolean {
  return typeof needsApproval === 'function' && IN_MODULE in needsApproval;
}
