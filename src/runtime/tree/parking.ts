import type { EngineNode } from './node.js';
import type { Tree } from './types.js';

/** Suspends a named agent's whole tree as soon as none of it can go on. `onPark` is called just before. */
export function parkingFor(root: EngineNode, onPark: () => void): NonNullable<Tree['parking']> {
  let isDue = false;

  function parkIfBlocked(): void {
    isDue = false;
    if (!root.current?.isBlocked) return;
    const busy = [...root.subtree()].filter(({ calls }) => calls.size > 0);
    // Only the code that made such a call could make it again.
    if (busy.some((node) => node.calls.size > 1 || (node !== root && !(node.delegated && node.current?.isBlocked))))
      return;
    onPark();
    for (const node of busy) node.current?.park();
  }

  return {
    children: new Map(),
    look() {
      if (!isDue) setImmediate(parkIfBlocked);
      isDue = true;
    },
  };
}
