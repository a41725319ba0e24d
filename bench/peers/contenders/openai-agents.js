import { Agent, OpenAIProvider, Runner, setTracingDisabled, tool } from '@openai/agents';
import { TOOL, work } from '../kit.js';

export function open({ model: { name, baseURL, apiKey }, rounds }) {
  setTracingDisabled(true);
  const modelProvider = new OpenAIProvider({ baseURL, apiKey, useResponses: false });
  const runner = new Runner({ modelProvider, tracingDisabled: true });
  const agent = new Agent({ name: 'worker', model: name, tools: [tool({ ...TOOL, execute: work })] });
  return {
    async run(job, onDelta) {
      const result = await runner.run(agent, job, { stream: true, maxTurns: rounds + 1 });
      for await (const { type, data } of result) {
        if (type === 'raw_model_stream_event' && data.type === 'output_text_delta') onDelta(data.delta);
      }
      await result.completed;
      return result.finalOutput;
    },
  };
}
