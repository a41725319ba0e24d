import { externalCallbackStop } from 'rookery';
import { expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import { latch, setUp } from '../support/harness.js';
import { calls, never, quickTool } from '../support/scripts.js';

/** Longer than any test, so that only the test's own clock can make it pass. */
const stepMs = 3_600_000;

const script = ({ round }) => (round === 0 ? calls('act') : '{}');
const hanging = (hook) => z.object({}).refine(hook);
const said = ({ reason, outcome, toolResults }) => [reason, outcome.reason, toolResults[0]?.result].join(' ');

test.each([
  ['A gate', (hook) => ({ gate: hook }), false],
  ["The tool's schema", (hook) => ({ parameters: hanging(hook) }), false],
  ['A stop callback', (hook) => ({ stopConditions: [externalCallbackStop(hook)] }), false],
  ['The output schema', (hook) => ({ output: hanging(hook) }), true],
  ['An outcome check', (hook) => ({ outcomeChecks: [({ kind }) => (kind === 'result' ? hook() : undefined)] }), true],
])('%s that never answers is timed out by name', async (name, optionsWith, toolRuns) => {
  const timers = vi.spyOn(globalThis, 'setTimeout');
  onTestFinished(() => timers.mockRestore());
  const hook = () => {
    const [expire, , ...args] = timers.mock.calls.findLast(([, ms]) => ms === stepMs);
    setImmediate(expire, ...args);
    return never();
  };
  const { parameters, output, ...options } = optionsWith(hook);
  const act = vi.fn(() => 'done');
  const { engine } = await setUp(script, {
    ...options,
    tools: [quickTool('act', act, { parameters })],
    timeouts: { stepMs },
  });
  expect(said(await engine.runTask('Go', { output }))).toContain(`${name} did not answer within ${stepMs} ms`);
  expect(act).toHaveBeenCalledTimes(toolRuns ? 1 : 0);
});

test('a stop callback that throws ends the call', async () => {
  const stop = externalCallbackStop(() => Promise.reject(new Error('no quota service')));
  const { engine, server } = await setUp(script, { stopConditions: [stop] });
  const { error } = await engine.runTask('Go');
  expect(error).toMatchObject({ code: 'hook_failed', message: 'A stop callback threw: no quota service' });
  expect(server.requests).toEqual([]);
});

test("a turn's sink hears its own children, and not one that an earlier turn left working", async () => {
  const secondTurn = latch();
  const work = new Map();
  const research = quickTool('research', async (_, { spawnChild }) => {
    const id = `child-${work.size}`;
    work.set(id, (await spawnChild({ id })).runTask(id));
  });
  const { engine } = await setUp(
    async ({ prompt, round }) => {
      if (prompt === 'child-0') await secondTurn.opened;
      if (prompt.startsWith('child')) return 'Findings.';
      if (round === 0) return calls('research');
      if (prompt === 'second') await Promise.all([secondTurn.open(), ...work.values()]);
      return 'Done.';
    },
    { tools: [research] },
  );
  await engine.turn([], 'first');
  const heard = new Set();
  await engine.turn([], 'second', { sink: ({ engineId }) => void heard.add(engineId) });
  expect([...heard]).toEqual(['lead', 'lead/child-1']);
});
