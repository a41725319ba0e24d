import { createRuntime, tool, toolsFrom } from 'rookery';
import { streamPost, TOOL, work } from '../kit.js';

function textOf(job, { status, reason, text }) {
  if (status !== 'completed') throw new Error(`${job} ended ${status}: ${reason}`);
  return text;
}

export async function open({ model, database, rounds, posts, heavy, threads }) {
  const tools = heavy
    ? await toolsFrom(new URL('bench-tool.js', import.meta.resolve('rookery')))
    : [tool({ ...TOOL, execute: work })];
  const worker = { model, tools, maxRounds: rounds + 1 };
  const runtime = await createRuntime({ ledger: database, threads, agents: posts ? { worker } : undefined });
  return {
    async run(job, onDelta) {
      const engine = await runtime.spawn(worker);
      engine.on('text_delta', ({ text }) => onDelta(text));
      return textOf(job, await engine.runResponse(job));
    },
    post: async (id, job, onDelta) => textOf(job, await streamPost(runtime.conversation('worker', id), job, onDelta)),
    close: () => runtime.close(),
  };
}
