import { tool } from 'rookery';
import { describe, expect, test } from 'vitest';
import { ofType, setUp } from '../support/harness.js';
import { block, inert, runCode, times } from './support.js';

/** Runs these commands a round each, then answers. */
async function paced(commands, code = {}, engineOptions = {}) {
  let asked = 0;
  const script = () => (asked < commands.length ? block(commands[asked++]) : 'That is all.');
  const { result, nudges } = await runCode('Look around', script, code, engineOptions);
  return { status: result.status, rounds: result.rounds, nudges };
}

const reads = (count) => times(count, (index) => `echo ${index}`);
const edits = (count) => times(count, (index) => `echo ${index} > a.txt`);
const quiet = { status: 'completed', nudges: [] };

describe('stall', () => {
  test('nudges at the third repeat and stops at the sixth', async () => {
    const repeats = (count) => paced(Array(count + 1).fill('ls'), { sandbox: inert });
    expect(await repeats(2)).toMatchObject(quiet);
    expect(await repeats(3)).toMatchObject({ status: 'completed', nudges: ['stall'] });
    expect(await repeats(20)).toEqual({ status: 'stalled', rounds: 7, nudges: ['stall'] });
  });

  test('sees a cycle', async () => {
    const commands = times(20, (index) => `echo ${index % 2}`);
    expect(await paced(commands, { sandbox: inert })).toMatchObject({ status: 'stalled', rounds: 8 });
  });

  test('spares a test that is rerun between edits', async () => {
    expect(await paced(edits(5).flatMap((edit) => [edit, 'cat a.txt']))).toMatchObject(quiet);
  });
});

describe('no-edit', () => {
  test('nudges once after twelve rounds with no change', async () => {
    expect(await paced(reads(11), { sandbox: inert })).toMatchObject(quiet);
    expect(await paced(reads(12), { sandbox: inert })).toMatchObject({ nudges: ['no-edit'] });
    expect(await paced(reads(20), { sandbox: inert })).toMatchObject({ status: 'completed', nudges: ['no-edit'] });
  });

  test('counts from the last change', async () => {
    expect(await paced(reads(15).with(7, 'touch a'))).toMatchObject(quiet);
  });

  test('does not use up the guard of the same name', async () => {
    const script = [block('ls'), 'I fixed it.', 'No change is needed.'];
    const { nudges } = await runCode('Fix it', script, { sandbox: inert, pace: { 'no-edit': { nudge: 1 } } });
    expect(nudges).toEqual(['no-edit', 'no-edit']);
  });
});

test('churn nudges after twelve rounds of edits and stops at sixteen', async () => {
  expect(await paced([...edits(11), ...reads(6)])).toMatchObject(quiet);
  expect(await paced(edits(12))).toMatchObject({ status: 'completed', nudges: ['churn'] });
  expect(await paced(edits(20))).toEqual({ status: 'stalled', rounds: 16, nudges: ['churn'] });
});

test('sprawl nudges at eight distinct files', async () => {
  expect(await paced(['touch 1 2 3 4 5 6 7', 'echo again | tee 1 2 3'])).toMatchObject(quiet);
  expect(await paced(['touch 1 2 3 4', 'touch 5 6 7 8', 'touch 9'])).toMatchObject({ nudges: ['sprawl'] });
});

describe('rounds', () => {
  const code = { sandbox: inert, pace: { 'no-edit': false } };

  test('nudges at 24 model calls and stops at 48, when maxRounds is 0', async () => {
    expect(await paced(reads(23), code)).toMatchObject(quiet);
    expect(await paced(reads(24), code)).toMatchObject({ status: 'completed', nudges: ['rounds'] });
    expect(await paced(reads(60), code, { maxRounds: 0 })).toEqual({
      status: 'max_rounds',
      rounds: 48,
      nudges: ['rounds'],
    });
  });

  test('leaves maxRounds as a further cap', async () => {
    expect(await paced(reads(9), code, { maxRounds: 3 })).toMatchObject({ status: 'max_rounds', rounds: 3 });
  });
});

describe('the pace table', () => {
  test('can be switched off', async () => {
    expect(await paced(Array(60).fill('ls'), { sandbox: inert, pace: false }, { maxRounds: 0 })).toMatchObject(quiet);
  });

  test("takes the user's own signals", async () => {
    const failures = ({ rounds }) => rounds.flat().filter((run) => run.failure).length;
    const pace = {
      failures: { count: failures, nudge: 1, text: 'Careful.', stop: 2, status: 'stop_condition' },
    };
    expect(await paced(['exit 1', 'true', 'exit 2', 'ls'], { pace })).toEqual({
      status: 'stop_condition',
      rounds: 3,
      nudges: ['failures'],
    });
  });
});

describe('stall in tool mode', () => {
  async function poll(execute, engineOptions = {}, argsOf = (_call) => ({})) {
    let asked = 0;
    const script = () => (asked < 12 ? { toolCalls: [{ name: 'poll', args: argsOf(asked++) }] } : 'Ready.');
    const tools = [tool({ name: 'poll', description: 'Polls', parameters: { type: 'object' }, execute })];
    const { engine, events } = await setUp(script, { tools, ...engineOptions }, { threads: 0 });
    const { status, rounds } = await engine.runResponse('Wait for it');
    return { status, rounds, nudges: ofType(events, 'nudge').map((event) => event.name) };
  }

  test('nudges and then stops the same call with the same result', async () => {
    expect(await poll(() => 'pending')).toEqual({ status: 'stalled', rounds: 7, nudges: ['stall'] });
  });

  test('sees two calls that take turns', async () => {
    expect(
      await poll(
        () => 'pending',
        {},
        (call) => ({ id: call % 2 }),
      ),
    ).toMatchObject({ status: 'stalled', rounds: 8 });
  });

  test('spares a call whose result or arguments change', async () => {
    let progress = 0;
    expect(await poll(() => progress++)).toMatchObject(quiet);
    expect(
      await poll(
        () => 'pending',
        {},
        (id) => ({ id }),
      ),
    ).toMatchObject(quiet);
  });

  test('can be retuned or switched off', async () => {
    const retuned = { code: { pace: { stall: { nudge: false, stop: 2 } } } };
    expect(await poll(() => 'pending', retuned)).toEqual({ status: 'stalled', rounds: 3, nudges: [] });
    expect(await poll(() => 'pending', { code: { pace: { stall: false } } })).toMatchObject(quiet);
  });
});
