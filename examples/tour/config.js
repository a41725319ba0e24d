// A lead with readers. One reader's request is made to fail, to show its supervisor restarting it.
import { startScriptedServer } from 'rookery/testing';
import { startOutage } from './outage.js';
import { script } from './script.js';

async function chooseModel() {
  const { OPENAI_BASE_URL, OPENAI_API_KEY, ROOKERY_MODEL, OPENAI_MODEL } = process.env;
  if (OPENAI_BASE_URL || OPENAI_API_KEY) {
    const name = ROOKERY_MODEL || OPENAI_MODEL || 'gpt-4o';
    const baseURL = OPENAI_BASE_URL || 'https://api.openai.com/v1';
    console.log(`Using ${name} at ${URL.canParse(baseURL) ? new URL(baseURL).host : 'OPENAI_BASE_URL'}.`);
    return { name, baseURL, apiKey: OPENAI_API_KEY };
  }
  console.log('No model server is set, so a scripted one stands in, and costs nothing.');
  console.log('The engines, threads, tools and ledger are real. To use a real model too,');
  console.log('set OPENAI_API_KEY or OPENAI_BASE_URL, and ROOKERY_MODEL.');
  return (await startScriptedServer(script, { record: false })).model;
}

const model = await chooseModel();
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
