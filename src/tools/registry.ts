import type { Tool } from '../core/engine.js';
import { RookeryError } from '../core/errors.js';
import { checkTool } from './tool.js';

/** A set of tools that may change. An engine reads it at the start of each call. */
export class ToolRegistry<Context = unknown> implements Iterable<Tool<unknown, Context>> {
  readonly #tools = new Map<string, Tool<unknown, Context>>();

  constructor(tools: Iterable<Tool<unknown, Context>> = []) {
    this.register(...tools);
  }

  /** Adds all of the tools or, if one is refused, none. */
  register(...tools: Tool<unknown, Context>[]): this {
    const names = new Set(this.#tools.keys());
    for (const tool of tools) {
      checkTool(tool, 'tool');
      if (names.has(tool.name)) {
        throw new RookeryError('invalid_option', `A tool named ${tool.name} is already registered.`);
      }
      names.add(tool.name);
    }
    for (const tool of tools) this.#tools.set(tool.name, tool);
    return this;
  }

  /** Returns whether there was such a tool. */
  unregister(name: string): boolean {
    return this.#tools.delete(name);
  }

  get(name: string): Tool<unknown, Context> | undefined {
    return this.#tools.get(name);
  }

  has(name: string): boolean {
    return this.#tools.has(name);
  }

  /** In the order they were registered. */
  list(): Tool<unknown, Context>[] {
    return [...this.#tools.values()];
  }

  [Symbol.iterator](): Iterator<Tool<unknown, Context>> {
    return this.#tools.values();
  }
}
