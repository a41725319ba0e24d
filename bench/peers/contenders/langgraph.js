import { SqliteSaver } from '@langchain/langgraph-checkpoint-sqlite';
import { ChatOpenAI } from '@langchain/openai';
import { createAgent, tool } from 'langchain';
import { TOOL, work } from '../kit.js';

export function open({ model: { name, baseURL, apiKey }, database, rounds }) {
  const checkpointer = SqliteSaver.fromConnString(database);
  const agent = createAgent({
    model: new ChatOpenAI({ model: name, apiKey, configuration: { baseURL }, useResponsesApi: false }),
    tools: [tool(work, { name: TOOL.name, description: TOOL.description, schema: TOOL.parameters })],
    checkpointer,
  });

  async function post(id, job, onDelta) {
    const stream = await agent.stream(
      { messages: [{ role: 'user', content: job }] },
      { configurable: { thread_id: id }, streamMode: ['messages', 'values'], recursionLimit: 2 * rounds + 5 },
    );
    let state;
    for await (const [mode, chunk] of stream) {
      if (mode === 'values') state = chunk;
      else if (chunk[0].type === 'ai') onDelta(chunk[0].text);
    }
    return state.messages.at(-1).text;
  }

  return { run: (job, onDelta) => post(job, job, onDelta), post, close: () => checkpointer.db.close() };
}
