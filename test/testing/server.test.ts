import { spawn } from 'node:child_process';
import { once } from 'node:events';
import OpenAI from 'openai';
import { startScriptedServer } from 'rookery/testing';
import { expect, onTestFinished, test } from 'vitest';
import { latch, serve } from '../support/harness.js';

const user = { role: 'user', content: 'Go.' };
const call = (id) => ({ id, type: 'function', function: { name: 'f', arguments: '{}' } });
const calling = (...ids) => ({ role: 'assistant', content: null, tool_calls: ids.map(call) });
const result = (id) => ({ role: 'tool', tool_call_id: id, content: 'ok' });

/** The official client is the judge of what a compatible server is. */
async function clientOf(script, options?) {
  const server = await serve(script, options);
  const { completions } = new OpenAI({ ...server.model, maxRetries: 0 }).chat;
  const request = (fields) => ({ model: 'gpt-4o', messages: [user], ...fields });
  return {
    server,
    ask: (fields = {}) => completions.create(request(fields)),
    stream: (fields = {}) => completions.stream(request({ stream_options: { include_usage: true }, ...fields })),
  };
}

test('a reply is the same streamed or whole', async () => {
  const reply = { text: 'Two words', toolCalls: [{ name: 'f', args: { n: 1 }, id: 'a' }] };
  const { ask, stream } = await clientOf([reply, reply]);
  const message = { content: 'Two words', tool_calls: [{ id: 'a', function: { name: 'f', arguments: '{"n":1}' } }] };
  const expected = {
    choices: [{ message, finish_reason: 'tool_calls' }],
    usage: { prompt_tokens: 5, completion_tokens: 5 },
  };
  expect(await ask()).toMatchObject(expected);
  expect(await stream().finalChatCompletion()).toMatchObject(expected);
});

test('a script function is told what was asked', async () => {
  const { ask, server } = await clientOf(() => 'Hi.');
  const messages = [{ role: 'system', content: 'Be brief.' }, user, calling('a'), result('a')];
  await ask({ messages, tools: [{ type: 'function', function: { name: 'f' } }] });
  expect(server.requests).toMatchObject([
    { system: 'Be brief.', prompt: 'Go.', round: 1, tools: ['f'], last: result('a') },
  ]);
});

test.each([
  [
    'a call with no result',
    { messages: [user, calling('a', 'b'), result('a'), user] },
    /no tool message after them: b/,
  ],
  ['a call at the end', { messages: [user, calling('a')] }, /no tool message/],
  ['a result with no call', { messages: [user, result('a')] }, /no open call/],
  ['two results for a call', { messages: [user, calling('a'), result('a'), result('a')] }, /no open call/],
  ['a repeated id', { messages: [user, calling('a', 'a')] }, /twice/],
  ['an empty list of calls', { messages: [user, calling()] }, /empty tool_calls/],
  ['a long id', { messages: [user, calling('a'.repeat(41))] }, /1 to 40 characters/],
  ['no content', { messages: [user, { role: 'assistant' }] }, /no valid content/],
  ['no messages', { messages: [] }, /non-empty/],
  ['too many tools', { tools: Array(129).fill({ function: { name: 'f' } }) }, /1 to 128 tools/],
  ['an illegal tool name', { tools: [{ function: { name: 'a b' } }] }, /must match/],
])('%s is rejected', async (_, fields, reason) => {
  const { ask, server } = await clientOf(() => 'Hi.');
  await expect(ask(fields)).rejects.toMatchObject({ status: 400, message: expect.stringMatching(reason) });
  expect(() => server.assertDone()).toThrow(reason);
});

test('assertDone notices an unused reply and a request too many', async () => {
  const { ask, server } = await clientOf(['Hi.']);
  expect(() => server.assertDone()).toThrow(/1 of the script's 1 replies went unused/);
  await ask();
  server.assertDone();
  await expect(ask()).rejects.toThrow(/this is request 2/);
  expect(server.rejected).toHaveLength(1);
});

test.each([
  [{ txt: 'Hi.' }, 'script[0].txt is not an option. Did you mean text?'],
  [{ usage: { input_tokens: 5 } }, 'script[0].usage.input_tokens is not an option. Did you mean inputTokens?'],
  [{ error: { message: 'No.' } }, 'script[0].error.status is required.'],
  [{ error: { status: '503' } }, 'script[0].error.status must be a whole number'],
  [{ raw: [{ choices: [] }] }, 'script[0].raw[0] must be a string or bytes'],
])('the mistake in the reply %j is named', async (reply, message) => {
  await expect(startScriptedServer([reply])).rejects.toThrow(message);
});

test('a script function that returns no reply is told so', async () => {
  const { ask } = await clientOf(() => undefined);
  await expect(ask()).rejects.toThrow(/reply must be an object/);
});

test.each(['max_tokens', 'max_completion_tokens'])('%s cuts a reply', async (field) => {
  const { ask } = await clientOf(['one two three four']);
  expect(await ask({ [field]: 2 })).toMatchObject({
    choices: [{ message: { content: 'one two ' }, finish_reason: 'length' }],
    usage: { completion_tokens: 2 },
  });
});

test('a request over the context window is refused, and uses no reply', async () => {
  const { ask } = await clientOf(['Hi.'], { contextWindow: 20 });
  const long = { messages: [{ role: 'user', content: 'x'.repeat(100) }] };
  await expect(ask(long)).rejects.toMatchObject({ status: 400, code: 'context_length_exceeded' });
  expect((await ask()).choices[0].message.content).toBe('Hi.');
});

test('beforePiece holds a piece, and the signal tells of a hang-up', async () => {
  const held = latch();
  const { stream, server } = await clientOf([{ text: ['a', 'b'], beforePiece: (index) => index > 0 && held.opened }]);
  const reading = stream();
  expect(await new Promise((resolve) => reading.on('content', resolve))).toBe('a');
  const hungUp = once(server.requests[0].signal, 'abort');
  reading.abort();
  await Promise.all([hungUp, expect(reading.done()).rejects.toThrow(/aborted/)]);
});

test('a server keeps its process alive until it is closed, even in the middle of a reply', async () => {
  const program = `
    import { startScriptedServer } from 'rookery/testing';
    const server = await startScriptedServer([{ text: 'Half', stall: 'ping' }]);
    process.once('SIGINT', server.close);
    console.log(server.url);`;
  const child = spawn(process.execPath, ['--input-type=module', '-e', program]);
  onTestFinished(() => void child.kill('SIGKILL'));
  const exited = once(child, 'exit');
  const [url] = await once(child.stdout.setEncoding('utf8'), 'data');
  const body = JSON.stringify({ model: 'gpt-4o', messages: [user], stream: true });
  const response = await fetch(`${url.trim()}/chat/completions`, { method: 'POST', body });
  child.kill('SIGINT');
  await expect(response.text()).rejects.toThrow('terminated');
  expect(await exited).toEqual([0, null]);
});

test('with record off, no request is kept', async () => {
  const { ask, server } = await clientOf(['Hi.'], { record: false });
  await ask();
  expect(server.requests).toEqual([]);
});
