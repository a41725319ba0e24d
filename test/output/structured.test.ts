import { tool } from 'rookery';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { ofType, setUp } from '../support/harness.js';

const output = z.object({ city: z.string(), population: z.number() });
const LISBON = { city: 'Lisbon', population: 545_000 };
const VALID = JSON.stringify(LISBON);

describe('a task with an output schema', () => {
  test.each([
    ['bare', VALID],
    ['fenced', `\`\`\`json\n${VALID}\n\`\`\``],
    ['in prose', `By the census [1], it is ${VALID}. Anything else?`],
  ])('shows the model the schema, and reads an answer that is %s', async (_title, text) => {
    const { engine, server } = await setUp([text]);
    expect(await engine.runTask('Largest city?', { output })).toMatchObject({
      status: 'completed',
      output: LISBON,
      text,
    });
    expect(server.requests[0].prompt).toMatch(/^Largest city\?.*"population":\{"type":"number"\}/s);
  });

  test('may use tools before it answers', async () => {
    const tools = [tool({ name: 'census', description: 'Counts', execute: () => 545_000 })];
    const { engine, events } = await setUp([{ text: 'Looking.', toolCalls: [{ name: 'census' }] }, VALID], { tools });
    expect((await engine.runTask('Go', { output })).output).toEqual(LISBON);
    expect(ofType(events, 'nudge')).toEqual([]);
  });

  test('tells the model what was wrong, and takes its correction', async () => {
    const { engine, server, events } = await setUp(['Lisbon.', '{"city":"Lisbon","population":"many"}', VALID]);
    expect(await engine.runTask('Go', { output })).toMatchObject({ status: 'completed', output: LISBON, rounds: 3 });
    expect(server.requests[2].prompt).toMatch(/population: .*number/);
    expect(ofType(events, 'nudge')).toMatchObject([{ name: 'output' }, { name: 'output' }]);
  });

  test('fails after two repairs, naming the fault', async () => {
    const { engine, server } = await setUp(() => '{"city":"Lisbon"}');
    const result = await engine.runTask('Go', { output });
    expect(result).toMatchObject({
      status: 'failed',
      error: { code: 'output_invalid', message: expect.stringContaining('population') },
    });
    expect(result.output).toBeUndefined();
    expect(server.requests).toHaveLength(3);
  });

  test('gets two more repairs each time that it is run again after they ran out', async () => {
    const { engine, server } = await setUp([...Array(5).fill('No.'), VALID]);
    expect((await engine.runTask('Go', { output, taskId: 'city' })).error?.code).toBe('output_invalid');
    expect((await engine.runTask('Go', { output, taskId: 'city' })).error?.code).toBe('output_invalid');
    expect(server.requests).toHaveLength(5);
    expect(await engine.resume()).toMatchObject({ status: 'completed', output: LISBON });
  });

  test('counts repairs against maxRounds', async () => {
    const { engine, server } = await setUp(() => 'No.');
    expect((await engine.runTask('Go', { output, maxRounds: 2 })).status).toBe('max_rounds');
    expect(server.requests).toHaveLength(2);
  });

  test('takes plain JSON Schema', async () => {
    const { engine } = await setUp(['["one"]', '[1]']);
    expect((await engine.runTask('Go', { output: { type: 'array', items: { type: 'integer' } } })).output).toEqual([1]);
  });

  test.each([null, false, 0, ''])('may have the value %j', async (value) => {
    const { engine } = await setUp([JSON.stringify(value)], {}, { threads: 0 });
    expect(await engine.runTask('Go', { output: z.json() })).toMatchObject({ status: 'completed', output: value });
  });

  test('never takes a reply with no JSON for an optional value', async () => {
    const { engine } = await setUp(['Lisbon.', VALID]);
    expect((await engine.runTask('Go', { output: output.optional() })).output).toEqual(LISBON);
  });

  test("applies the schema's transforms, to a stored result as well", async () => {
    const dated = z.object({
      on: z.string().transform((text) => new Date(text)),
      tags: z.array(z.string()).default([]),
    });
    const { engine } = await setUp(['{"on":"2020-01-02"}']);
    const run = () => engine.runTask('When?', { output: dated, taskId: 'when' });
    const expected = { on: new Date('2020-01-02'), tags: [] };
    expect([(await run()).output, (await run()).output]).toEqual([expected, expected]);
  });

  test('is read from the sanitised text', async () => {
    const { engine } = await setUp([VALID], { sanitizeOutput: (text) => text.replace('Lisbon', '***') });
    expect((await engine.runTask('Go', { output })).output.city).toBe('***');
  });

  test('is refused before any request if the schema is not one', async () => {
    const { engine, server } = await setUp([]);
    await expect(engine.runTask('Go', { output: { city: z.string() } })).rejects.toMatchObject({
      code: 'invalid_option',
    });
    expect(server.requests).toEqual([]);
  });
});

describe('a sub-agent with an output schema', () => {
  async function delegateTo(answers) {
    const subAgents = { census: { description: 'Counts people', systemPrompt: 'You count.', output } };
    const delegate = { toolCalls: [{ name: 'delegate', args: { agent: 'census', task: 'Count Lisbon' } }] };
    const script = ({ system, round }) => (system.includes('You count.') ? answers.shift() : [delegate, 'Done'][round]);
    const { engine } = await setUp(script, { subAgents });
    return (await engine.runTask('Go')).toolResults[0];
  }

  test('reports the validated value', async () => {
    const { isError, result } = await delegateTo(['Many.', `Here: ${JSON.stringify({ ...LISBON, extra: 1 })}`]);
    expect(isError).toBe(false);
    expect(result).toEqual({ id: expect.any(String), status: 'completed', output: LISBON });
  });

  test('reports an error when its repairs run out', async () => {
    expect(await delegateTo(['Many.', 'Lots.', 'Plenty.'])).toMatchObject({ isError: true });
  });
});
