import { Agent } from '@earendil-works/pi-agent-core';
import { TOOL, work } from '../kit.js';
import { modelsFor, PROVIDER, textOf } from './pi-models.js';

export function open({ model: served }) {
  const models = modelsFor(served);
  const model = models.getModel(PROVIDER, served.name);
  const streamFn = models.streamSimple.bind(models);
  const execute = async (_callId, args) => ({ content: [{ type: 'text', text: work(args) }], details: {} });
  const tools = [{ ...TOOL, label: TOOL.name, execute }];
  return {
    async run(job, onDelta) {
      const agent = new Agent({ initialState: { model, tools }, streamFn });
      agent.subscribe(({ type, assistantMessageEvent: update }) => {
        if (type === 'message_update' && update.type === 'text_delta') onDelta(update.delta);
      });
      await agent.prompt(job);
      const last = agent.state.messages.at(-1);
      if (last.errorMessage) throw new Error(last.errorMessage);
      return textOf(last);
    },
  };
}
