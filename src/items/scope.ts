import { AsyncLocalStorage } from 'node:async_hooks';
import type { Reading } from './reading.js';
import type { RunningItem } from './running.js';

/** An item's function, or one of its steps: the place in which further steps are counted. */
export interface Scope {
  item: RunningItem;
  /** The step's key. The item's function has none. */
  key?: string;
  /** How often each label has been used here. */
  uses: Map<string, number>;
  /** Interrupts this step and those around it. */
  interrupt?(): void;
  /** Inside a model step, the provider calls made so far. That step pays for them, so they are not steps themselves. */
  readings?: Reading[];
}

/** Made with the first item, because on Node 20 it slows every promise in the process from then on. */
let storage: AsyncLocalStorage<Scope | undefined> | undefined;

export function currentScope(): Scope | undefined {
  return storage?.getStore();
}

export function within<T>(scope: Scope, fn: () => T): T {
  storage ??= new AsyncLocalStorage();
  return storage.run(scope, fn);
}

/** Calls `fn` as if there were no current item, and so also whatever it starts: promises, timers and ports. */
export function outsideItems<T>(fn: () => T): T {
  return storage ? storage.run(undefined, fn) : fn();
}
