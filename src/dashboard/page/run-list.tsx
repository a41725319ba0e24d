import { plural } from '../../core/text.js';
import type { RunFilter, RunSummary } from '../../ledger/views.js';
import { ask } from './api.js';
import { Frame } from './frame.js';
import { Choice, isNarrowed, Pager, Search, Table, useListing } from './listing.js';
import { Ago, Badge, Outcome, Spend } from './parts.js';
import { linkTo, type Route } from './route.js';
import { STATUS_TONES, statusStanding } from './standing.js';
import { Name } from './text.js';

export function sizeOf({ engineCount, itemCount }: RunSummary): string {
  const parts = [engineCount > 0 && plural(engineCount, 'engine'), itemCount > 0 && plural(itemCount, 'item')];
  return parts.filter(Boolean).join(', ') || 'empty';
}

function RunRow({ run }: { run: RunSummary }) {
  return (
    <tr>
      <th scope="row">
        <a href={linkTo({ run: run.id })}>
          <Name text={run.id} />
        </a>
        <small>
          {run.agent && 'conversation · '}
          {sizeOf(run)}
          {run.model && ' · '}
          {run.model && <Name text={run.model} />}
        </small>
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
      <td class="muted">
        <Ago time={run.createdAt} />
      </td>
    </tr>
  );
}

export function RunList({ route }: { route: Route }) {
  const { search, status, outcome } = route;
  // A run that has a failure too is still one in which to look for what is degraded.
  const flaw = outcome === 'degraded' ? { degraded: true } : { outcome: outcome || undefined };
  const listed = useListing(route, (paging) =>
    ask('runs', { search, status: status || undefined, ...flaw, ...paging } as RunFilter),
  );
  return (
    <Frame title="Runs" section="runs" error={listed.error}>
      <main class="list">
        <div class="toolbar">
          <h1>Runs</h1>
          <Search route={route} label="Search runs" />
          <Choice route={route} name="status" choices={Object.keys(STATUS_TONES)} />
          <Choice route={route} name="outcome" choices={['ok', 'degraded', 'failed']} />
        </div>
        <Table
          headings={['Run', 'Status', 'Worst outcome', 'Cost', 'Started']}
          busy={listed.stale}
          empty={isNarrowed(route) ? 'No run matches.' : 'No runs yet. They appear here as they start.'}
        >
          {listed.rows?.map((run) => (
            <RunRow key={run.id} run={run} />
          ))}
        </Table>
        <Pager route={route} listed={listed} />
      </main>
    </Frame>
  );
}
