// What will happen at a time: sleeps, schedules, and posts that were given one.
import { useState } from 'preact/hooks';
import { runIdOf } from '../../core/ids.js';
import type { Timer } from '../../ledger/overview.js';
import { ask } from './api.js';
import { Frame } from './frame.js';
import { usePoll, useTick } from './hooks.js';
import { Choice, isNarrowed, Pager, Search, Table, useListing } from './listing.js';
import { Due } from './parts.js';
import { linkTo, type Route } from './route.js';
import type { Run } from './run.js';
import { Name, Path } from './text.js';

const KINDS: Record<Timer['kind'], string> = { sleep: 'Sleeps in', schedule: 'Schedule', post: 'Post' };

/** On a run's own page. */
const FEW = 3;

const keyOf = ({ kind, nodeId, name, dueAt }: Timer) => `${kind} ${nodeId} ${name} ${dueAt}`;

function What({ timer: { kind, name, cron, timeZone, prompt } }: { timer: Timer }) {
  return (
    <div>
      {KINDS[kind]}{' '}
      <b>
        <Name text={name} />
      </b>
      {cron && (
        <span class="muted">
          {' '}
          <code>{cron}</code> {timeZone}
        </span>
      )}
      {prompt && (
        <small class="cut">
          <Name text={prompt} />
        </small>
      )}
    </div>
  );
}

export function RunTimers({ run }: { run: Run }) {
  const [timers, setTimers] = useState<Timer[]>([]);
  const mayHave = run.agent !== undefined || run.waits.some(({ kind }) => kind === 'sleep');
  usePoll(
    async () => setTimers(mayHave ? await ask('timers', { runId: run.id, limit: FEW + 1, offset: 0 }) : []),
    2_000,
    mayHave && run.version,
  );
  if (timers.length === 0) return null;
  return (
    <section class="card timers" aria-label="Upcoming">
      <ul>
        {timers.slice(0, FEW).map((timer) => (
          <li key={keyOf(timer)}>
            <What timer={timer} />
            <Due time={timer.dueAt} />
          </li>
        ))}
      </ul>
      {timers.length > FEW && <a href={linkTo({ view: 'upcoming', search: run.id })}>All that is upcoming →</a>}
    </section>
  );
}

export function Upcoming({ route }: { route: Route }) {
  const filter = { search: route.search, kind: (route.kind || undefined) as Timer['kind'] | undefined };
  const listed = useListing(route, (paging) => ask('timers', { ...filter, ...paging }));
  useTick(true, 1000);
  return (
    <Frame title="Upcoming" section="upcoming" error={listed.error}>
      <main class="list">
        <div class="toolbar">
          <h1>Upcoming</h1>
          <Search route={route} label="Search by run or name" />
          <Choice route={route} name="kind" choices={Object.keys(KINDS)} />
        </div>
        <Table
          headings={['Where', 'What', 'Due']}
          busy={listed.stale}
          empty={isNarrowed(route) ? 'Nothing matches.' : 'Nothing sleeps, and nothing is scheduled.'}
        >
          {listed.rows?.map((timer) => (
            <tr key={keyOf(timer)}>
              <th scope="row">
                <a href={linkTo({ run: runIdOf(timer.nodeId), node: timer.nodeId })}>
                  <Path id={timer.nodeId} />
                </a>
              </th>
              <td class="wide">
                <What timer={timer} />
              </td>
              <td>
                <Due time={timer.dueAt} />
              </td>
            </tr>
          ))}
        </Table>
        <Pager route={route} listed={listed} labels={['Sooner', 'Later']} />
      </main>
    </Frame>
  );
}
