import { startScriptedServer } from '../../testing/server.js';
import { answerParent } from '../processes.js';
import { type Scenario, scriptFor } from '../script.js';

await answerParent(
  async (scenario: Scenario) => (await startScriptedServer(scriptFor(scenario), { record: false })).model,
);
