import { createOpenAI } from '@ai-sdk/openai';
import { isStepCount, jsonSchema, ToolLoopAgent, tool } from 'ai';
import { TOOL, work } from '../kit.js';

export function open({ model: { name, baseURL, apiKey }, rounds }) {
  const workTool = tool({ description: TOOL.description, inputSchema: jsonSchema(TOOL.parameters), execute: work });
  const agent = new ToolLoopAgent({
    model: createOpenAI({ baseURL, apiKey }).chat(name),
    tools: { [TOOL.name]: workTool },
    stopWhen: isStepCount(rounds + 1),
    telemetry: { isEnabled: false },
  });
  return {
    async run(job, onDelta) {
      const result = await agent.stream({ prompt: job });
      for await (const delta of result.textStream) onDelta(delta);
      return result.text;
    },
  };
}
