import { serveScript } from '../../testing/server.js';
import { answerParent } from '../processes.js';
import { isJob, type Scenario, scriptFor } from '../script.js';

await answerParent(async (scenario: Scenario) => {
  const options = { record: false, slots: scenario.slots || undefined };
  return (await serveScript(scriptFor(scenario), options, isJob)).model;
});
