import { tool } from 'rookery';
import { afterAll, beforeAll, onTestFinished } from 'vitest';
import { z } from 'zod';
import { start } from '../../support/harness.js';
import { type Server, startLlama, startOllama } from './servers.js';

export const SERVERS = [
  { name: 'llama-server', launch: startLlama },
  { name: 'Ollama', launch: startOllama },
];
export const APIS = ['chat', 'responses', 'anthropic'];
export const MODES = APIS.flatMap((api) => [
  { api, streaming: true, form: 'streamed' },
  { api, streaming: false, form: 'whole' },
]);

/** One server for the tests of a `describe`. None of them may abort a request: see `ownServer`. */
export function sharedServer(launch, options?) {
  const server = {} as Server;
  beforeAll(async () => void Object.assign(server, await launch(options)));
  afterAll(() => server.stop?.());
  return server;
}

/** A server for one test. Ollama can lose a slot for good when a request is aborted, and later requests then hang. */
export async function ownServer(launch, options?): Promise<Server> {
  const server = await launch(options);
  onTestFinished(server.stop);
  return server;
}

/** An engine with its events, and a `ring` tool that keeps the birds that it was called for in `ringed`. */
export async function engineFor(model, options = {}) {
  const { runtime } = await start({ threads: 0 });
  const ringed = [];
  const events = [];
  const ring = tool({
    name: 'ring',
    description: 'Rings a bird',
    parameters: z.object({ bird: z.string() }),
    execute: ({ bird }) => {
      ringed.push(bird);
      return `${bird} has a ring.`;
    },
  });
  const engine = await runtime.spawn({ model, tools: [ring], ...options });
  engine.on('event', (event) => events.push(event));
  return { engine, events, ringed };
}
