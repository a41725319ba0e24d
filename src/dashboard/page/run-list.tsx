import { useState } from 'preact/hooks';
import { plural } from '../../core/text.js';
import { safe } from '../../core/visible.js';
import type { RunFilter, RunSummary } from '../../ledger/views.js';
import { ask, now } from './api.js';
import { ago, words } from './format.js';
import { Frame } from './frame.js';
import { usePoll } from './hooks.js';
import { Badge, Outcome, Spend } from './parts.js';
import { linkTo, moveTo, type Route } from './route.js';
import { STATUS_TONES, statusStanding } from './standing.js';

const PAGE_RUNS = 25;

/** Slower than a run's page, since the list has no version and each answer is worked out afresh. */
const POLL_MS = 2_000;

export function sizeOf({ engineCount, itemCount }: RunSummary): string {
  const parts = [engineCount > 0 && plural(engineCount, 'engine'), itemCount > 0 && plural(itemCount, 'item')];
  return parts.filter(Boolean).join(', ') || 'empty';
}

function Choice({ route, name, choices }: { route: Route; name: 'status' | 'outcome'; choices: string[] }) {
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

function RunRow({ run }: { run: RunSummary }) {
  return (
    <tr>
      <th scope="row">
        <a href={linkTo({ run: run.id })}>{safe(run.id)}</a>
        <small>{[sizeOf(run), run.model && safe(run.model)].filter(Boolean).join(' · ')}</small>
      </th>
      <td>
        <Badge {...statusStanding(run.status)} />
        {run.pendingApprovals > 0 && <span class="flag">{run.pendingApprovals} to approve</span>}
      </td>
      <td>
        <Outcome run={run} />
      </td>
      <td>
        <Spend usage={run.usage} budget={run.budget} />
      </td>
      <td class="muted" title={new Date(run.createdAt).toLocaleString()}>
        {ago(now() - run.createdAt)}
      </td>
    </tr>
  );
}

export function RunList({ route }: { route: Route }) {
  const { search, status, outcome } = route;
  const page = Math.max(1, Math.floor(Number(route.page)) || 1);
  const [runs, setRuns] = useState<RunSummary[]>();
  // One more than a page tells whether there is another.
  const range = { limit: PAGE_RUNS + 1, offset: (page - 1) * PAGE_RUNS };
  const filter = { search, status: status || undefined, outcome: outcome || undefined, ...range } as RunFilter;
  const error = usePoll(async () => setRuns(await ask('runs', filter)), POLL_MS, route);
  const more = (runs?.length ?? 0) > PAGE_RUNS;

  return (
    <Frame title="Runs" error={error}>
      <main class="runs">
        <div class="toolbar">
          <h1>Runs</h1>
          <input
            type="search"
            class="push"
            placeholder="Search runs"
            aria-label="Search runs"
            value={search ?? ''}
            onInput={(event) => moveTo({ ...route, search: event.currentTarget.value, page: undefined })}
          />
          <Choice route={route} name="status" choices={Object.keys(STATUS_TONES)} />
          <Choice route={route} name="outcome" choices={['ok', 'degraded', 'failed']} />
        </div>
        <div class="card">
          <table>
            <thead>
              <tr>
                {['Run', 'Status', 'Worst outcome', 'Cost', 'Started'].map((heading) => (
                  <th key={heading} scope="col">
                    {heading}
                  </th>
                ))}
              </tr>
            </thead>
            <tbody>
              {runs?.slice(0, PAGE_RUNS).map((run) => (
                <RunRow key={run.id} run={run} />
              ))}
            </tbody>
          </table>
          {runs?.length === 0 && (
            <p class="empty">
              {search || status || outcome || page > 1
                ? 'No run matches.'
                : 'No runs yet. They appear here as they start.'}
            </p>
          )}
        </div>
        {(more || page > 1) && (
          <nav class="pager" aria-label="Pages">
            {page > 1 && <a href={linkTo({ ...route, page: String(page - 1) })}>← Newer</a>}
            <span class="muted">Page {page}</span>
            {more && <a href={linkTo({ ...route, page: String(page + 1) })}>Older →</a>}
          </nav>
        )}
      </main>
    </Frame>
  );
}
