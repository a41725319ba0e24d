import { statSync } from 'node:fs';
import { expect, test } from 'vitest';
import { quickTool } from '../support/scripts.js';
import { durable } from './support.js';

/** An adapter, since 2,000 ever longer requests over HTTP would make this a test of the scripted server. */
async function bytesAfter(rounds) {
  let n = 0;
  const adapter = {
    contextWindow: 20_000,
    async *stream({ tools }) {
      yield tools.length === 0 || ++n > rounds
        ? { type: 'text', text: 'done' }
        : { type: 'tool-call', name: 'page', arguments: { n } };
    },
  };
  const tools = [quickTool('page', (args) => String(args.n).padEnd(2_048, 'x'))];
  const { boot, ledger } = await durable([], { model: undefined, adapter, tools, maxRounds: 0 });
  const { engine, runtime } = await boot();
  expect((await engine.runTask('go')).toolResults).toHaveLength(rounds);
  await runtime.close();
  return statSync(ledger).size;
}

test('the ledger grows linearly with 2 KB results', { timeout: 180_000 }, async () => {
  const small = await bytesAfter(200);
  expect(small).toBeLessThan(2 ** 20);
  expect(await bytesAfter(2_000)).toBeLessThan(11 * small);
});
