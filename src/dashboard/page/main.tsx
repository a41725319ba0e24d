import { type FunctionComponent, render } from 'preact';
import { Accounts } from './accounts.js';
import { ConversationList } from './conversation-list.js';
import { restoreTheme, type Section } from './frame.js';
import { Inbox } from './inbox.js';
import { type Route, useRoute } from './route.js';
import { RunList } from './run-list.js';
import { RunPage } from './run-page.js';
import { SpendPage } from './spend.js';
import { Upcoming } from './upcoming.js';

const PAGES: Record<Section, FunctionComponent<{ route: Route }>> = {
  runs: RunList,
  conversations: ConversationList,
  inbox: Inbox,
  upcoming: Upcoming,
  accounts: Accounts,
  spend: SpendPage,
};

function App() {
  const route = useRoute();
  if (route.run) return <RunPage key={route.run} runId={route.run} route={route} />;
  const Page = Object.hasOwn(PAGES, route.view ?? '') ? PAGES[route.view as Section] : RunList;
  return <Page route={route} />;
}

restoreTheme();
render(<App />, document.body);
