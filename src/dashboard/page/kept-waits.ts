import { useMemo, useRef, useState } from 'preact/hooks';
import type { WaitView } from '../../ledger/overview.js';
import { ask } from './api.js';
import { usePoll } from './hooks.js';

const POLL_MS = 2_000;

/** A withdrawn wait opens again if its task is run again. Any other ending is final, whatever a late answer says. */
const isFinal = (wait: WaitView | undefined) => wait && wait.status !== 'pending' && wait.status !== 'withdrawn';

/**
 * The open waits, in the order in which they were first seen. One that leaves them stays for as long as `keeps` says so, and
 * then tells how it ended.
 */
export function useKeptWaits(open: WaitView[], keeps: (id: string) => boolean) {
  const seen = useRef(new Map<string, WaitView>()).current;
  const [, render] = useState(0);
  const learn = (waits: WaitView[]) => {
    for (const wait of waits) if (!isFinal(seen.get(wait.id))) seen.set(wait.id, wait);
    return new Set(waits.map(({ id }) => id));
  };
  const listed = useMemo(() => learn(open), [open]);
  for (const [id, { status }] of seen) if (!(listed.has(id) && status === 'pending') && !keeps(id)) seen.delete(id);

  async function refresh(ids: string[]): Promise<void> {
    const found = learn(await ask('waitsById', { ids }));
    for (const id of ids) {
      const wait = seen.get(id);
      // Its run has been deleted.
      if (wait && !found.has(id)) seen.set(id, { ...wait, status: 'withdrawn' });
    }
    render((count) => count + 1);
  }

  const gone = [...seen.values()]
    .filter(({ id, status }) => status === 'pending' && !listed.has(id))
    .map(({ id }) => id);
  usePoll(async () => (gone.length > 0 ? refresh(gone) : undefined), POLL_MS, gone.join());

  function drop(ids: string[]): void {
    for (const id of ids) seen.delete(id);
    render((count) => count + 1);
  }
  return { waits: [...seen.values()], refresh, drop };
}
