import { join } from 'node:path';
import { serve, start, tempDir } from '../support/harness.js';
import { runProgram } from '../support/node.js';

/** A scripted model and a ledger file. Each `boot` is a new runtime on that file, with `lead` spawned in it. */
export async function durable(script, options = {}) {
  const server = await serve(script);
  const dir = tempDir();
  const ledger = join(dir, 'ledger.db');
  const effects = join(dir, 'effects');
  return {
    server,
    ledger,
    effects,
    async boot(changes = {}) {
      const { runtime } = await start({ ledger });
      const events = [];
      const broadcast = (event) => events.push(event);
      const engine = await runtime.spawn({ id: 'lead', model: server.model, broadcast, ...options, ...changes });
      return { runtime, engine, events };
    },
    fanOut: (input = {}) =>
      runProgram(new URL('fixtures/fan-out.js', import.meta.url), { model: server.model, ledger, effects, ...input }),
  };
}
