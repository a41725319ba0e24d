import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { nextEvent, tempDir } from '../support/harness.js';
import { runProgram } from '../support/node.js';
import { PROMPTS } from '../support/prompts.js';
import { engineFor, MODES, ownServer, SERVERS } from './support/matrix.js';
import { holdReply } from './support/relay.js';
import { AFTER_TOOLS, CAWS, TEXT } from './support/replies.js';
import { modelAt } from './support/servers.js';

const RINGER = new URL('fixtures/ringer.js', import.meta.url);

describe.each(SERVERS)('$name', ({ launch }) => {
  // Each test aborts one request, so the second slot is there for the next even if the server loses the first.
  const freshServer = () => ownServer(launch, { slots: 2, window: 4_096 });

  describe.each(MODES)('$api, $form', ({ api, streaming }) => {
    test('a cancel closes the connection, and the server goes on answering', async () => {
      const relay = await holdReply(await freshServer(), PROMPTS.endless, streaming ? CAWS[0].trim() : undefined);
      const { engine } = await engineFor(modelAt(relay, api));
      // This loads the model, so that the cancel meets a server that is writing.
      await engine.runResponse(PROMPTS.text, { streaming });

      const abort = new AbortController();
      const underWay = streaming ? nextEvent(engine, 'text_delta') : relay.sent;
      const running = engine.runResponse(PROMPTS.endless, { streaming, signal: abort.signal });
      await underWay;
      abort.abort();
      expect(await running).toMatchObject({ status: 'cancelled', usage: { estimated: true } });
      await relay.dropped;
      expect(await engine.turn([], PROMPTS.text)).toMatchObject({ status: 'completed', text: TEXT });
    });

    test('after kill -9 during a request, the task resumes and no tool runs again', async () => {
      const relay = await holdReply(await freshServer(), 'Cora has a ring.');
      const dir = tempDir();
      const files = { ledger: join(dir, 'ledger.db'), effects: join(dir, 'effects') };
      const input = { ...files, model: modelAt(relay, api), prompt: PROMPTS.twoCalls, streaming };

      const first = runProgram(RINGER, input);
      await Promise.race([relay.sent, first]);
      first.child.kill('SIGKILL');
      expect(await first).toMatchObject({ signal: 'SIGKILL', stderr: '' });

      const second = await runProgram(RINGER, input);
      expect(second).toMatchObject({ code: 0 });
      expect(JSON.parse(second.stdout)).toMatchObject({ status: 'completed', text: AFTER_TOOLS, rounds: 2 });
      expect(readFileSync(files.effects, 'utf8')).toBe('Bran\nCora\n');
    });
  });
});
