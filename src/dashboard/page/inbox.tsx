// Everything that waits for a person, in any run.
import { useRef } from 'preact/hooks';
import type { WaitView } from '../../ledger/overview.js';
import { ask } from './api.js';
import { Frame, recountInbox } from './frame.js';
import { useKeptWaits } from './kept-waits.js';
import { PAGE_ROWS, Pager, Search, Segments, useListing } from './listing.js';
import { linkTo, type Route } from './route.js';
import { forgetDrafts, isTouched, WaitCard } from './wait-card.js';

interface CardProps {
  wait: WaitView;
  place?: number;
  onTried(): Promise<unknown>;
}

function Card({ wait, place, onTried }: CardProps) {
  const card = useRef<HTMLElement>(null);
  return (
    <article ref={card} class={`notice${wait.status === 'pending' ? ' warning' : ''}`} tabIndex={-1}>
      <WaitCard
        wait={wait}
        place={place}
        onTried={(counted) => {
          // Its buttons are about to go, and Tab then leads to the next card.
          if (counted) card.current?.focus({ preventScroll: true });
          return onTried();
        }}
      />
    </article>
  );
}

/** A wait that has ended stays where it was, so that nothing moves under the pointer and its decision can be read. */
function OpenWaits({ open, empty }: { open: WaitView[]; empty: string }) {
  const { waits, refresh, drop } = useKeptWaits(open, () => true);
  const ended = waits.filter(({ status }) => status !== 'pending').map(({ id }) => id);
  const stale = ended.slice(0, -PAGE_ROWS).filter((id) => !isTouched(id));
  if (stale.length > 0) drop(stale);
  function clear(): void {
    for (const id of ended) forgetDrafts(id);
    drop(ended);
  }
  return (
    <>
      {waits.map((wait, index) => (
        <Card key={wait.id} wait={wait} place={index} onTried={() => refresh([wait.id]).then(recountInbox)} />
      ))}
      {waits.length === 0 && <p class="card empty">{empty}</p>}
      {ended.length > 0 && (
        <div class="buttons">
          <button type="button" onClick={clear}>
            Clear {ended.length} that ended
          </button>
        </div>
      )}
    </>
  );
}

export function Inbox({ route }: { route: Route }) {
  const ended = route.status === 'ended';
  const listed = useListing(route, (paging) => ask('inbox', { ended, search: route.search, ...paging }));
  const rows = listed.stale ? undefined : listed.rows;
  const isNarrowed = Boolean(route.search) || listed.page > 1;
  const empty = isNarrowed
    ? 'Nothing matches.'
    : ended
      ? 'Nothing has been decided yet.'
      : 'Nothing waits for a person.';
  return (
    <Frame title="Inbox" section="inbox" error={listed.error}>
      <main class="list narrow" aria-busy={listed.stale}>
        <div class="toolbar">
          <h1>Inbox</h1>
          <Search route={route} label="Search by run, tool or text" />
          <Segments
            route={route}
            name="status"
            choices={[
              ['', 'Waiting'],
              ['ended', 'Ended'],
            ]}
          />
        </div>
        {rows && !ended && <OpenWaits key={linkTo(route)} open={rows} empty={empty} />}
        {ended && rows?.map((wait) => <Card key={wait.id} wait={wait} onTried={async () => {}} />)}
        {ended && rows?.length === 0 && <p class="card empty">{empty}</p>}
        <Pager route={route} listed={listed} labels={ended ? ['Newer', 'Older'] : ['Older', 'Newer']} />
      </main>
    </Frame>
  );
}
