import { Agent } from '@mastra/core/agent';
import { Mastra } from '@mastra/core/mastra';
import { createTool } from '@mastra/core/tools';
import { LibSQLStore } from '@mastra/libsql';
import { Memory } from '@mastra/memory';
import { TOOL, work } from '../kit.js';

export async function open({ model: { name, baseURL, apiKey }, database, rounds }) {
  const storage = new LibSQLStore({ id: 'bench', url: `file:${database}` });
  // By default the model is sent only the last ten messages.
  const memory = new Memory({ options: { lastMessages: Number.MAX_SAFE_INTEGER } });
  const workTool = createTool({
    id: TOOL.name,
    description: TOOL.description,
    inputSchema: TOOL.parameters,
    execute: async (args) => work(args),
  });
  const worker = new Agent({
    id: 'worker',
    name: 'worker',
    instructions: '',
    model: { id: `scripted/${name}`, url: baseURL, apiKey },
    tools: { [TOOL.name]: workTool },
    memory,
  });
  const agent = new Mastra({ agents: { worker }, storage }).getAgent('worker');
  // It would otherwise create its tables during the first run.
  await storage.init();

  async function post(id, job, onDelta) {
    const output = await agent.stream(job, { memory: { thread: id, resource: id }, maxSteps: rounds + 1 });
    for await (const delta of output.textStream) onDelta(delta);
    if (output.error) throw output.error;
    return (await output.steps).at(-1).text;
  }

  return {
    run: (job, onDelta) => post(job, job, onDelta),
    post,
    async close() {
      await memory.settled();
      await storage.close();
    },
  };
}
