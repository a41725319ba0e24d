import { AsyncLocalStorage } from 'node:async_hooks';
import { currentBranch } from './branch.js';
import type { Reading } from './reading.js';

/** An item's function, or one of its steps: the place in which further steps are counted. */
export interface ScopeOf<Item> {
  item: Item;
  /** The step's key. The item's function has none. */
  key?: string;
  /** How often each label has been used here. */
  uses: Map<string, number>;
  /** The labels whose steps a replay has asked for from other branches than the first run did. */
  moved?: Set<string>;
  /** Interrupts this step and those around it. */
  interrupt?(): void;
  /** Inside a model step, the provider calls made so far. That step pays for them, so they are not steps themselves. */
  readings?: Reading[];
}

/** Tracks the scope of the running code. It is generic so that it need not import `running.ts`. */
export class Scopes<Item> {
  /** Made with the first item, because on Node 20 it slows every promise in the process from then on. */
  #storage: AsyncLocalStorage<ScopeOf<Item> | undefined> | undefined;
  /** A scope's function has been called, and has yet to return or await. */
  #entering = 0;

  get current(): ScopeOf<Item> | undefined {
    return this.#storage?.getStore();
  }

  within<T>(scope: ScopeOf<Item>, fn: () => T): T {
    this.#storage ??= new AsyncLocalStorage();
    this.#entering++;
    try {
      const result = this.#storage.run(scope, fn);
      // An async stack trace ends at a promise with two listeners, so the branches around the scope stay out of it.
      if (result instanceof Promise) result.catch(() => {});
      return result;
    } finally {
      this.#entering--;
    }
  }

  /** The concurrent branch of the scope's function that is running now, if that can be told. */
  branchIn(scope: ScopeOf<Item>): string | undefined {
    return (this.#entering === 0 && this.current === scope && currentBranch()) || undefined;
  }

  /** Calls `fn` as if there were no current item, and so also whatever it starts: promises, timers and ports. */
  outside<T>(fn: () => T): T {
    return this.#storage ? this.#storage.run(undefined, fn) : fn();
  }
}
