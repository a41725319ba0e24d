import { expect, test } from 'vitest';
import { latch, ofType } from '../support/harness.js';
import { calls } from '../support/scripts.js';
import { desk, obedient, onBothStores, say, until, usualTools } from './support.js';

const textOf = (events) =>
  events.reduce(
    (text, event) => (event.type === 'text_reset' ? '' : event.type === 'text_delta' ? text + event.text : text),
    '',
  );
const types = (events) =>
  events.map(({ type }) => type).filter((type) => type !== 'usage' && type !== 'task_progressed');

/** A reply that stops after each piece until the test lets it go on. */
function paced(pieces, more = {}) {
  const gates = pieces.map(latch);
  return {
    reply: { text: pieces, beforePiece: (index) => gates[index]?.opened, ...more },
    letOut: (index) => gates[index].open(),
  };
}

onBothStores((newLedger) => {
  test('a follower that starts again from every cursor gets the same events as one that never stopped', async () => {
    const subAgents = { clerk: { description: 'Acts', tools: usualTools().tools } };
    const script = (request) =>
      request.prompt === 'go' && request.round === 0
        ? {
            reasoning: 'Hm',
            text: 'Well',
            ...calls(['pay', { text: 'x' }], ['delegate', { agent: 'clerk', task: 'ask' }]),
          }
        : obedient(request);
    const { chat, runtime, client } = await desk(await newLedger(), { script, agent: { subAgents } });
    await say(chat, 'before');
    const { waits } = await say(chat, 'go');
    const far = (await client()).conversation('support', 'ann');
    const late = far.events();
    await far.waits();
    await runtime.deny(waits[0].id);
    await runtime.answer((await chat.result()).waits[0].id, 'yes');
    const result = await chat.result();
    const all = await until(late);

    expect(types(all)).toEqual([
      ...[
        'task_started',
        'reasoning_delta',
        'text_delta',
        'wait_started',
        'approval_requested',
        'approval_decided',
        'wait_ended',
      ],
      ...[
        'tool_start',
        'tool_end',
        'tool_start',
        'child_started',
        'tool_start',
        'wait_started',
        'wait_ended',
        'tool_end',
        'text_delta',
        'child_ended',
        'tool_end',
      ],
      ...['text_delta', 'turn_complete'],
    ]);
    expect(result).toMatchObject(all.at(-1).result);
    expect(ofType(all, 'task_progressed')).toMatchObject([1, 2].map((round) => ({ round, maxRounds: 50 })));
    expect(all.map(({ seq }) => seq)).toEqual(all.map(({ seq }) => seq).sort((a, b) => a - b));
    for (const [index, { cursor }] of all.slice(0, -1).entries())
      expect(await until(chat.events({ after: cursor }))).toEqual(all.slice(index + 1));
  });

  test('text is live in every process, and a cursor in the middle of it holds once the reply is stored', async () => {
    const { reply, letOut } = paced(['one ', 'two \ud83d', '\udc26 three']);
    const { chat, client } = await desk(await newLedger(), { script: [reply] });
    const far = (await client()).conversation('support', 'ann');
    await chat.post('count');
    const isText = ({ type }) => type === 'text_delta';
    letOut(0);
    const [near, first] = await Promise.all([until(chat.events(), isText), until(far.events(), isText)]);
    expect([textOf(near), textOf(first)]).toEqual(['one ', 'one ']);
    letOut(1);
    const second = await until(far.events({ after: near.at(-1).cursor }), isText);
    letOut(2);
    const { text } = await chat.result();
    const rest = await until(far.events({ after: second.at(-1).cursor }));

    expect(types(rest)).toEqual(['text_delta', 'turn_complete']);
    expect([text, textOf([...first, ...second, ...rest])]).toEqual(['one two 🐦 three', text]);
  });
});

test('live text that was never stored is taken back', async () => {
  const { reply, letOut } = paced(['wrong ', 'start'], { cut: true });
  const { chat } = await desk(':memory:', { script: [reply, 'right'] });
  await chat.post('hi');
  letOut(0);
  const before = await until(chat.events(), ({ type }) => type === 'text_delta');
  letOut(1);
  await chat.result();
  const after = await until(chat.events({ after: before.at(-1).cursor }));
  expect(types(after)).toEqual(['text_reset', 'text_delta', 'turn_complete']);
  expect(textOf([...before, ...after])).toBe('right');
});

test('events go on from task to task, tell of a pause, and end with the signal or the runtime', async () => {
  const { chat, runtime } = await desk(':memory:');
  await runtime.setAccount('empty', { tokens: 1 });
  const stop = new AbortController();
  const collect = async (events) => {
    const ended = [];
    for await (const { type, result } of events)
      if (type === 'turn_complete' && ended.push(result.status) === 3) stop.abort();
    return ended;
  };
  const [aborted, closed] = [collect(chat.events({ signal: stop.signal })), collect(chat.events())];
  await say(chat, 'one');
  await say(chat, 'two', { accounts: ['empty'] });
  await runtime.setAccount('empty', {});
  expect(await aborted).toEqual(['completed', 'budget_exceeded', 'completed']);
  await runtime.close();
  expect((await closed)[0]).toBe('completed');
});
