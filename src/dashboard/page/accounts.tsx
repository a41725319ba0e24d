import { useState } from 'preact/hooks';
import { type Account, tokensOf } from '../../core/usage.js';
import { safe } from '../../core/visible.js';
import { ask } from './api.js';
import { BudgetDialog } from './budget.js';
import { Frame } from './frame.js';
import { isNarrowed, Pager, Search, Table, useListing } from './listing.js';
import { Spend, Tokens } from './parts.js';
import type { Route } from './route.js';
import { Name } from './text.js';

type Named = Account & { name: string };

const PERIODS = { day: 'today (UTC)', month: 'this month (UTC)' };

function AccountRow({ account: { name, budget, spent }, onEdit }: { account: Named; onEdit(): void }) {
  const isUsedUp = spent.costUsd >= (budget?.usd ?? Infinity) || tokensOf(spent) >= (budget?.tokens ?? Infinity);
  return (
    <tr>
      <th scope="row">
        <Name text={name} />
        {isUsedUp && <span class="flag bad">used up</span>}
        {(budget?.usd ?? budget?.tokens) === undefined && <span class="flag muted">no limit</span>}
      </th>
      <td>
        <Spend usage={spent} budget={budget} />
      </td>
      <td>
        <Tokens usage={spent} budget={budget} unit="tokens" />
      </td>
      <td class="muted">{budget?.per ? PERIODS[budget.per] : 'in all'}</td>
      <td>
        <button type="button" aria-label={`Budget of ${safe(name)}`} onClick={onEdit}>
          Budget
        </button>
      </td>
    </tr>
  );
}

export function Accounts({ route }: { route: Route }) {
  const listed = useListing(route, (paging) => ask('accounts', { search: route.search, ...paging }));
  const [edited, setEdited] = useState<Named>();
  return (
    <Frame title="Accounts" section="accounts" error={listed.error}>
      <main class="list">
        <div class="toolbar">
          <h1>Accounts</h1>
          <Search route={route} label="Search accounts" />
        </div>
        <Table
          headings={['Account', 'Cost', 'Tokens', 'Spent', 'Change']}
          busy={listed.stale}
          empty={
            isNarrowed(route) ? 'No account matches.' : 'No accounts yet. One appears when a task is charged to it.'
          }
        >
          {listed.rows?.map((account) => (
            <AccountRow key={account.name} account={account} onEdit={() => setEdited(account)} />
          ))}
        </Table>
        <Pager route={route} listed={listed} labels={['Previous', 'Next']} />
        {edited && (
          <BudgetDialog
            {...edited}
            renews
            save={(budget, was) => ask('setAccount', { name: edited.name, budget, was }).finally(listed.reload)}
            onClose={() => setEdited(undefined)}
          >
            What it has spent in the period counts. A raise wakes the conversations and jobs that it had paused.
          </BudgetDialog>
        )}
      </main>
    </Frame>
  );
}
