import { useState } from 'preact/hooks';
import type { ConversationState, ConversationView } from '../../ledger/overview.js';
import { NOT_FAILURES } from '../../ledger/rows.js';
import type { Api } from '../protocol.js';
import { ask } from './api.js';
import { count, words } from './format.js';
import { Frame } from './frame.js';
import { usePoll } from './hooks.js';
import { Choice, isNarrowed, Pager, Search, Table, useListing } from './listing.js';
import { Ago, Badge, Due, Spend } from './parts.js';
import { linkTo, type Route } from './route.js';
import { statusStanding, WAITING } from './standing.js';
import { Name } from './text.js';

const STATES: ConversationState[] = ['running', 'queued', 'waiting', 'paused', 'idle'];

/** Counting reads every conversation, and the figures matter less than the rows. */
const AGENTS_POLL_MS = 5_000;

function Agents({ route }: { route: Route }) {
  const [agents, setAgents] = useState<ReturnType<Api['agents']>>([]);
  usePoll(async () => setAgents(await ask('agents', {})), AGENTS_POLL_MS);
  const to = (agent?: string) => ({
    href: linkTo({ ...route, agent, page: undefined }),
    'aria-current': (route.agent || undefined) === agent || undefined,
  });
  return (
    <nav class="chips" aria-label="Agents">
      <a {...to()}>All agents</a>
      {agents.map(({ name, conversations, served }) => (
        <a key={name} {...to(name)}>
          <Name text={name} /> <small>{count(conversations)}</small>
          {!served && <span class="flag">not served</span>}
        </a>
      ))}
    </nav>
  );
}

function ConversationRow({ conversation }: { conversation: ConversationView }) {
  const { id, owner, prompt, status, waitsFor, lastStatus, dueAt, usage, updatedAt } = conversation;
  return (
    <tr>
      <th scope="row" class="wide">
        <a href={linkTo({ run: id })}>
          <Name text={id} />
        </a>
        <small class="cut">
          {owner !== undefined && <Name text={owner} />}
          {owner !== undefined && prompt && ' · '}
          {prompt && <Name text={prompt} />}
        </small>
      </th>
      <td>
        {status === 'waiting' ? (
          <Badge {...(waitsFor ? WAITING[waitsFor] : { label: 'waiting', tone: 'quiet' })} />
        ) : (
          <Badge {...statusStanding(status)} />
        )}
        {lastStatus && !NOT_FAILURES.includes(lastStatus) && (
          <a class="flag bad" href={linkTo({ run: id, trouble: 'failed', nth: 'last' })}>
            last task: {words(lastStatus)}
          </a>
        )}
      </td>
      <td data-label="wakes">{dueAt !== undefined && <Due time={dueAt} />}</td>
      <td>
        <Spend usage={usage} budget={undefined} />
      </td>
      <td class="muted">
        <Ago time={updatedAt} />
      </td>
    </tr>
  );
}

export function ConversationList({ route }: { route: Route }) {
  const filter = {
    search: route.search,
    agent: route.agent || undefined,
    status: (route.status || undefined) as ConversationState | undefined,
  };
  const listed = useListing(route, (paging) => ask('conversationViews', { ...filter, ...paging }));
  return (
    <Frame title="Conversations" section="conversations" error={listed.error}>
      <main class="list">
        <div class="toolbar">
          <h1>Conversations</h1>
          <Search route={route} label="Search by id or owner" />
          <Choice route={route} name="status" choices={STATES} />
        </div>
        <Agents route={route} />
        <Table
          headings={['Conversation', 'Status', 'Wakes', 'Cost', 'Changed']}
          busy={listed.stale}
          empty={
            isNarrowed(route)
              ? 'No conversation matches.'
              : 'No conversations yet. The first post to a named agent starts one.'
          }
        >
          {listed.rows?.map((conversation) => (
            <ConversationRow key={conversation.id} conversation={conversation} />
          ))}
        </Table>
        <Pager route={route} listed={listed} />
      </main>
    </Frame>
  );
}
