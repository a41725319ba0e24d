// Labels each ticket with an engine of its own. Run it twice: the second run pays only for the rows that went wrong.
import { readFile } from 'node:fs/promises';
import { createRuntime } from 'rookery';
import { chooseModel, closeModel } from '../model.js';

const read = async (name) => JSON.parse(await readFile(new URL(name, import.meta.url), 'utf8'));
const [tickets, output] = await Promise.all([read('tickets.json'), read('label.json')]);

const model = await chooseModel(({ prompt }) => {
  const [ticket] = prompt.split('\n');
  const label = /charge|invoice/.test(ticket) ? 'billing' : /crash|error/.test(ticket) ? 'bug' : 'question';
  return JSON.stringify({ label });
});

const runtime = await createRuntime();
const results = await runtime.map(
  tickets,
  { ...model, output, prompt: (ticket) => `Label this support ticket: ${ticket.text}` },
  {
    runId: 'labels',
    key: (ticket) => ticket.id,
    budget: { usd: 1 },
    rerun: ['failed', 'degraded'],
    onProgress: ({ done, total, replayed, usage }) =>
      console.error(`${done}/${total}, ${replayed} from before, $${usage.costUsd.toFixed(4)}`),
  },
);
for (const { id, output, reason } of results) console.log(id, output?.label ?? reason);
if (results.some(({ outcome }) => outcome.status !== 'ok')) process.exitCode = 1;
await runtime.close();
await closeModel();
