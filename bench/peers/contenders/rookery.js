import { createRuntime, tool, toolsFrom } from 'rookery';
import { TOOL, work } from '../kit.js';

export async function open({ model, database, rounds, heavy, threads }) {
  const runtime = await createRuntime({ ledger: database, threads });
  const tools = heavy
    ? await toolsFrom(new URL('bench-tool.js', import.meta.resolve('rookery')))
    : [tool({ ...TOOL, execute: work })];
  return {
    async run(job, onDelta) {
      const engine = await runtime.spawn({ model, tools, maxRounds: rounds + 1 });
      engine.on('text_delta', ({ text }) => onDelta(text));
      const { status, reason, text } = await engine.runResponse(job);
      if (status !== 'completed') throw new Error(`${job} ended ${status}: ${reason}`);
      return text;
    },
    close: () => runtime.close(),
  };
}
