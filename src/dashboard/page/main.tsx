import { render } from 'preact';
import { restoreTheme } from './frame.js';
import { useRoute } from './route.js';
import { RunList } from './run-list.js';
import { RunPage } from './run-page.js';

function App() {
  const route = useRoute();
  return route.run ? <RunPage key={route.run} runId={route.run} route={route} /> : <RunList route={route} />;
}

restoreTheme();
render(<App />, document.body);
