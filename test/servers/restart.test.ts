import { describe, expect, test } from 'vitest';
import { nextEvent } from '../support/harness.js';
import { PROMPTS } from '../support/prompts.js';
import { engineFor, ownServer, SERVERS } from './support/matrix.js';
import { AFTER_TOOLS } from './support/replies.js';
import { modelAt } from './support/servers.js';

describe.each(SERVERS)('$name', ({ launch }) => {
  test('a task outlasts a restart of its server, and no tool runs again', async () => {
    const server = await ownServer(launch, { window: 4_096 });
    // The gate is asked between the model's two replies.
    const gate = () => server.crash().then(() => 'allow');
    const { engine, ringed } = await engineFor(modelAt(server), { gate, retry: { backoffMs: 1 } });
    const running = engine.runTask(PROMPTS.twoCalls);
    await Promise.race([nextEvent(engine, 'model_retry', ({ retry }) => retry > 4), running]);
    await server.restart();
    expect(await running).toMatchObject({ status: 'completed', text: AFTER_TOOLS });
    expect(ringed).toEqual(['Bran', 'Cora']);
  });
});
