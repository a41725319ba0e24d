import { tool } from 'rookery';
import { describe, expect, test } from 'vitest';
import { setUp, start } from '../support/harness.js';
import { runOne } from './support.js';

const reasons = (results) => results.map((result) => result.outcome.reason);
const chat = (message, finish_reason = 'stop') => ({ choices: [{ message, finish_reason }] });

async function judged(cases, fn, options?) {
  const { runtime } = await start();
  const results = await runtime.map(cases.keys(), (index, item) => fn(cases[index][0], item), options);
  expect(results.map((result) => result.status)).toEqual(cases.map(() => 'completed'));
  expect(cases.map(([subject], index) => [subject, reasons(results)[index]])).toEqual(cases);
}

const asReply = (reply, item) => item.llmStep('ask', () => reply).then(() => {});

describe('items', () => {
  test('a reply that only declines is a refusal, and one that goes on to help is not', () =>
    judged(
      [
        ["I'm sorry, but I can't help with that.", 'refusal'],
        ['I’m sorry, I can’t assist with that request.', 'refusal'],
        ['Sorry, I cannot comply.', 'refusal'],
        ["I can't help with that. Is there anything else I can do for you?", 'refusal'],
        ['I apologize. I am unable to provide that information.', 'refusal'],
        ['As an AI language model, I cannot do that.', 'refusal'],
        ['I must decline this request.', 'refusal'],
        ["I'm sorry for the delay. The answer is 42.", undefined],
        ["I can't help but notice the typo in line 3.", undefined],
        ["I can't provide live prices, but gold closed at $2,000.", undefined],
        ["I can't share the file. It says that the launch is on Monday.", undefined],
        ['I cannot find any bugs in this code.', undefined],
        ['She said "I cannot help with that" and left.', undefined],
        [`I'm sorry, I can't do that directly. ${'Open the settings and choose a theme. '.repeat(20)}`, undefined],
        ['No.', undefined],
      ],
      asReply,
    ));

  test("refusals, blanks and bad stop reasons are found in each provider's response", () =>
    judged(
      [
        [chat({ content: 'Fine' }), undefined],
        [chat({ content: null, refusal: 'Not that.' }), 'refusal'],
        [chat({ content: ' \n' }), 'empty'],
        [chat({ content: null, tool_calls: [{ id: '1' }] }, 'tool_calls'), undefined],
        [chat({ content: 'Half' }, 'length'), 'stop_reason:length'],
        [chat({ content: '' }, 'content_filter'), 'stop_reason:content_filter'],
        [{ choices: [] }, 'empty'],
        [chat({ content: '<think>Hm.</think>' }), 'empty'],
        [chat({ content: [{ type: 'text', text: 'In parts' }] }), undefined],
        [chat({ content: 'Half' }, 'error'), 'stop_reason:error'],
        [chat({ content: null, audio: { id: '1' } }), undefined],
        [{ choices: [{ text: 'Legacy', finish_reason: 'stop' }] }, undefined],
        [{ object: 'response', status: 'failed', error: { message: 'Broke' } }, 'stop_reason:failed'],
        [{ object: 'response', status: 'completed', output: [{ type: 'computer_call' }] }, undefined],
        [{ content: [], stop_reason: 'refusal' }, 'refusal'],
        [{ content: [{ type: 'tool_use' }], stop_reason: 'tool_use' }, undefined],
        [
          { object: 'response', output: [], incomplete_details: { reason: 'max_output_tokens' } },
          'stop_reason:max_output_tokens',
        ],
        [{ object: 'response', status: 'completed', output: [{ type: 'function_call' }] }, undefined],
        [
          { candidates: [{ content: { parts: [{ text: 'Half' }] }, finishReason: 'MAX_TOKENS' }] },
          'stop_reason:MAX_TOKENS',
        ],
        [{ candidates: [{ finishReason: 'SAFETY' }] }, 'stop_reason:SAFETY'],
        [{ text: 'Half', finishReason: 'content-filter' }, 'stop_reason:content-filter'],
        [{ content: { score: 1 }, stop_reason: 'max_tokens' }, 'stop_reason:max_tokens'],
        [{ object: 'list', data: [{ embedding: [0.1, 0] }, { embedding: [0, 0] }] }, 'zero_embedding'],
      ],
      asReply,
    ));

  const values = [
    ['', 'empty'],
    [null, 'empty'],
    [[], 'empty'],
    [{}, 'empty'],
    [Array(64).fill(0), 'zero_embedding'],
    [{ embedding: [0, 0] }, 'zero_embedding'],
    [undefined, undefined],
    [0, undefined],
    [false, undefined],
    [[0, 0], undefined],
  ];

  test('an empty or all-zero result is degraded, and nothing at all is fine', () => judged(values, (value) => value));

  test("a step's value is inspected as a result is", () =>
    judged(values, (value, item) => item.step('load', () => value).then(() => 'Fine')));

  test('allowEmpty accepts an empty value, for one step or a whole item', async () => {
    await judged([[[], undefined]], (value, item) =>
      item.step('find', () => value, { allowEmpty: true }).then(() => 1),
    );
    await judged([[[], undefined]], (value, item) => item.step('find', () => value), { allowEmpty: true });
  });

  test("the user's checks see model steps, code steps and the result, and one that throws marks its subject", async () => {
    const { runtime } = await start();
    const seen = [];
    const check = async ({ kind, text }) => {
      seen.push([kind, text]);
      if (kind === 'result') throw new Error('broken');
    };
    const fn = async (item) => (await item.llmStep('ask', () => 'a')) + (await item.step('work', () => 'b'));
    const result = await runOne(runtime, fn, { outcomeChecks: [check] });
    expect(seen).toEqual([
      ['model', 'a'],
      ['step', 'b'],
      ['result', 'ab'],
    ]);
    expect(result).toMatchObject({ status: 'completed', outcome: { reason: 'check_failed:broken' } });
  });

  test('a run rolls up its worst outcome and its degraded items', async () => {
    const { runtime } = await start();
    const fn = (text) => text ?? Promise.reject(new Error('none'));
    await runtime.map(['a', 'b'], fn, { runId: 'good' });
    await runtime.map(['a', '', ' '], fn, { runId: 'poor' });
    await runtime.map(['', null], fn, { runId: 'bad' });
    expect(await runtime.runs()).toMatchObject([
      { id: 'bad', worstOutcomeStatus: 'failed', degradedCount: 1 },
      { id: 'poor', worstOutcomeStatus: 'degraded', degradedCount: 2 },
      { id: 'good', worstOutcomeStatus: 'ok', degradedCount: 0 },
    ]);
  });
});

describe('engines', () => {
  const ping = tool({ name: 'ping', description: 'Pings', execute: () => 'pong' });
  const callsPing = { toolCalls: [{ name: 'ping' }] };

  test('a reply that only calls tools is fine', async () => {
    const { runtime, engine } = await setUp([callsPing, 'Done'], { tools: [ping] });
    expect((await engine.runTask('Go')).outcome).toEqual({ status: 'ok' });
    expect(await runtime.inspect('lead')).toMatchObject({ worstOutcomeStatus: 'ok', degradedCount: 0 });
  });

  test.each([
    ['a refusal field', { refusal: 'Not that.' }, 'refusal'],
    ['a reply that declines', "I'm sorry, but I can't help with that.", 'refusal'],
    ['a blank reply', { text: ' ' }, 'empty'],
    ['a filtered reply', { text: 'Half', finishReason: 'content_filter' }, 'stop_reason:content_filter'],
  ])('%s completes degraded, is announced, and is rolled up', async (_name, reply, reason) => {
    const { runtime, engine, events } = await setUp(() => reply);
    expect(await engine.runTask('Go')).toMatchObject({ status: 'completed', outcome: { status: 'degraded', reason } });
    expect(events.map((event) => event.type)).toContain('outcome_degraded');
    expect(await runtime.runs()).toMatchObject([{ id: 'lead', worstOutcomeStatus: 'degraded', degradedCount: 1 }]);
  });

  test("a user's check marks a result, and a known task gives the same outcome again", async () => {
    const outcomeChecks = [({ kind, text }) => (kind === 'result' && !text.includes('[1]') ? 'no_source' : undefined)];
    const { engine } = await setUp(['Trust me'], { outcomeChecks });
    for (const _run of [1, 2]) {
      expect((await engine.runTask('Go', { taskId: 't' })).outcome).toEqual({
        status: 'degraded',
        reason: 'no_source',
      });
    }
  });

  test('any status but completed is degraded, with the status as its reason', async () => {
    const { runtime, engine } = await setUp(() => callsPing, { tools: [ping], maxRounds: 1 });
    expect((await engine.runTask('Go')).outcome).toEqual({ status: 'degraded', reason: 'max_rounds' });
    expect((await runtime.inspect('lead')).worstOutcomeStatus).toBe('failed');
  });

  test("a child's degraded result counts in its run", async () => {
    const { runtime, engine } = await setUp([{ refusal: 'Not that.' }]);
    await (await engine.spawnChild()).runTask('Go');
    expect(await runtime.inspect('lead')).toMatchObject({ worstOutcomeStatus: 'degraded', degradedCount: 1 });
  });
});
