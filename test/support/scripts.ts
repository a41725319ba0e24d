import { tool } from 'rookery';
import { latch } from './harness.js';

/** A reply that calls these tools, each given as a name or as `[name, args]`. */
export function calls(...list) {
  return {
    toolCalls: list.map((entry) => (Array.isArray(entry) ? { name: entry[0], args: entry[1] } : { name: entry })),
  };
}

export const down = { error: { status: 500, message: 'The model is down.' } };

export function quickTool(name, execute, options = {}) {
  return tool({ name, description: name, execute, ...options });
}

/** A tool that runs until the test lets it end. `entered` resolves, with its context, once it is running. */
export function heldTool(name, options = {}) {
  const entered = latch();
  const released = latch();
  const contexts = [];
  const held = quickTool(
    name,
    (_args, context) => {
      contexts.push(context);
      entered.open(context);
      return released.opened;
    },
    options,
  );
  return { tool: held, entered: entered.opened, release: (value = 'released') => released.open(value), contexts };
}

/** A latch that opens at the nth `tick`. */
export function countdown(n) {
  const { opened, open } = latch();
  let left = n;
  return { opened, tick: () => --left === 0 && open() };
}

export function never() {
  return new Promise(() => {});
}

export function aborted(signal) {
  return new Promise((resolve) =>
    signal.aborted ? resolve(true) : signal.addEventListener('abort', () => resolve(true)),
  );
}

export function spawnMany(parent, n, options = {}) {
  return Promise.all(Array.from({ length: n }, () => parent.spawnChild(options)));
}
