// What the pages that list things share: a search, filters, a table and paging, all kept in the address.
import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import type { Paging } from '../../ledger/overview.js';
import { words } from './format.js';
import { usePoll } from './hooks.js';
import { linkTo, moveTo, type Route } from './route.js';

export const PAGE_ROWS = 25;

/** Slower than a run's page, since a list has no version and each answer is worked out afresh. */
const POLL_MS = 2_000;

/** Asks again when the address changes, and when `reload` is called. While `stale`, the rows are those of an earlier address. */
export function useListing<Row>(route: Route, load: (paging: Paging) => Promise<Row[]>) {
  const page = Math.max(1, Math.floor(Number(route.page)) || 1);
  const [found, setFound] = useState<{ rows: Row[]; more: boolean; route: Route }>();
  const [reloads, setReloads] = useState(0);
  const error = usePoll(
    async () => {
      // One more than a page tells whether there is another.
      const rows = await load({ limit: PAGE_ROWS + 1, offset: (page - 1) * PAGE_ROWS });
      setFound({ rows: rows.slice(0, PAGE_ROWS), more: rows.length > PAGE_ROWS, route });
    },
    POLL_MS,
    `${reloads} ${linkTo(route)}`,
  );
  const stale = !found || linkTo(found.route) !== linkTo(route);
  const reload = () => setReloads((count) => count + 1);
  return { rows: found?.rows, page, more: found?.more ?? false, stale, error, reload };
}

export function Search({ route, label }: { route: Route; label: string }) {
  return (
    <input
      type="search"
      class="push"
      dir="auto"
      placeholder={label}
      aria-label={label}
      value={route.search ?? ''}
      onInput={(event) => moveTo({ ...route, search: event.currentTarget.value, page: undefined })}
    />
  );
}

export function Choice({ route, name, choices }: { route: Route; name: keyof Route; choices: string[] }) {
  return (
    <select
      aria-label={`Filter by ${name}`}
      value={route[name] ?? ''}
      onChange={(event) => moveTo({ ...route, [name]: event.currentTarget.value, page: undefined })}
    >
      <option value="">Any {name}</option>
      {choices.map((choice) => (
        <option key={choice} value={choice}>
          {words(choice)}
        </option>
      ))}
    </select>
  );
}

interface SegmentsProps {
  route: Route;
  name: keyof Route;
  /** Labels by value. The first is the default. */
  choices: [value: string, label: string][];
}

export function Segments({ route, name, choices }: SegmentsProps) {
  const [current] = choices.find(([value]) => value === route[name]) ?? choices[0] ?? [];
  return (
    <div class="segments">
      {choices.map(([value, label]) => (
        <button
          key={value}
          type="button"
          aria-pressed={value === current}
          onClick={() => moveTo({ ...route, [name]: value, page: undefined })}
        >
          {label}
        </button>
      ))}
    </div>
  );
}

interface TableProps {
  headings: string[];
  busy?: boolean;
  /** Shown if there are no rows. */
  empty: string;
  /** Undefined until they are known. */
  children: ComponentChildren[] | undefined;
}

export function Table({ headings, busy, empty, children }: TableProps) {
  return (
    <div class="card table" aria-busy={busy}>
      <table>
        <thead>
          <tr>
            {headings.map((heading) => (
              <th key={heading} scope="col">
                {heading}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>{children}</tbody>
      </table>
      {children?.length === 0 && !busy && <p class="empty">{empty}</p>}
    </div>
  );
}

interface PagerProps {
  route: Route;
  listed: { page: number; more: boolean };
  labels?: [back: string, on: string];
}

export function Pager({ route, listed: { page, more }, labels: [back, on] = ['Newer', 'Older'] }: PagerProps) {
  if (!more && page === 1) return null;
  return (
    <nav class="pager" aria-label="Pages">
      {page > 1 && <a href={linkTo({ ...route, page: String(page - 1) })}>← {back}</a>}
      <span class="muted">Page {page}</span>
      {more && <a href={linkTo({ ...route, page: String(page + 1) })}>{on} →</a>}
    </nav>
  );
}

/** Whether the address narrows the list, so that an empty one does not mean that there is nothing. */
export function isNarrowed({ view: _, page = '1', ...filters }: Route): boolean {
  return page !== '1' || Object.values(filters).some(Boolean);
}
