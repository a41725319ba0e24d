// A lead with readers. One reader's request is made to fail, to show its supervisor restarting it.
import { chooseModel } from '../model.js';
import { startOutage } from './outage.js';
import { script } from './script.js';

const { model } = await chooseModel(script);
console.log('One request will fail on purpose, so that you can see a reader restarted.\n');

export default {
  model,
  maxRounds: 12,
  // A cap on what a real model can spend here.
  budget: { tokens: 1_000_000 },
  // Slow enough to watch.
  supervision: { backoffMs: 500 },
  systemPrompt: 'You lead readers, who each study one folder. Read no files yourself.',
  subAgents: {
    reader: {
      description: 'Reads the files of one folder and reports on them.',
      systemPrompt: 'List the folder, read up to four of its files, and report in five lines. Do not delegate.',
      inheritTools: true,
      model: { ...model, baseURL: await startOutage(model.baseURL) },
      // With no retries, a failed request fails the reader's call, which is what its supervisor acts on.
      retry: { attempts: 1 },
    },
  },
};
