// A run's waits for a person, one at a time.
import { useEffect, useMemo, useRef, useState } from 'preact/hooks';
import { useKeptWaits } from './kept-waits.js';
import { Turns } from './parts.js';
import type { Run } from './run.js';
import { forgetDrafts, isTouched, WaitCard } from './wait-card.js';

export function RunWaits({ run, selected }: { run: Run; selected: string }) {
  /** Those that this tab has ended, which the run may list for a moment more. */
  const [ended, setEnded] = useState<string[]>([]);
  const [chosen, setChosen] = useState<string>();
  const card = useRef<HTMLElement>(null);
  const open = useMemo(
    () => run.waits.filter(({ id, kind }) => kind !== 'sleep' && !ended.includes(id)),
    [run.waits, ended],
  );
  const { waits, refresh, drop } = useKeptWaits(open, isTouched);
  useEffect(() => {
    const own = waits.find(({ nodeId }) => nodeId === selected);
    if (own) setChosen(own.id);
  }, [selected]);

  const wait = waits.find(({ id }) => id === chosen) ?? waits[0];
  if (!wait) return null;
  const { id, kind, status } = wait;
  function leave(): void {
    forgetDrafts(id);
    if (status !== 'withdrawn') setEnded((ids) => [...ids, id]);
    drop([id]);
    card.current?.focus({ preventScroll: true });
  }
  return (
    <section
      ref={card}
      class={`notice${status === 'pending' ? ' warning' : ''}`}
      tabIndex={-1}
      aria-label={kind === 'approval' ? 'Approval' : 'Question'}
    >
      <span class="corner">
        <Turns what="wait" index={waits.indexOf(wait)} size={waits.length} onTurn={(to) => setChosen(waits[to]?.id)} />
      </span>
      <WaitCard key={id} wait={wait} onTried={async (counted) => (counted ? leave() : refresh([id]))} />
      {status !== 'pending' && (
        <div class="buttons">
          <button type="button" onClick={leave}>
            Dismiss
          </button>
        </div>
      )}
    </section>
  );
}
