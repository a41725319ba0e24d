import { describe, expect, test } from 'vitest';
import { ofType } from '../support/harness.js';
import { chunk, connect, DONE, fragment } from './streams.js';

const callEcho = { toolCalls: [{ name: 'echo', args: { n: 1 } }] };
const reject = (message, status = 400) => ({ error: { status, message } });

const foreignHistory = [
  { role: 'user', content: 'One.' },
  { role: 'assistant', content: '', toolCalls: [] },
  { role: 'assistant', content: '', toolCalls: [{ id: 'x'.repeat(60), name: 'multi.tool', arguments: '{"n":' }] },
  { role: 'tool', callId: 'x'.repeat(60), name: 'multi.tool', content: 'Bad JSON.' },
];

test('a request carries the key, the headers, the params and the query of the base URL', async () => {
  const { server, runtime } = await connect(['Hi.']);
  const model = {
    ...server.model,
    baseURL: `${server.url}/?api-version=1`,
    headers: { 'X-Team': 'billing' },
    params: { temperature: 0, tool_choice: 'auto' },
  };
  await (await runtime.spawn({ model })).runResponse('Go.');
  const [{ path, headers, body }] = server.requests;
  expect(path).toBe('/v1/chat/completions?api-version=1');
  expect(headers).toMatchObject({ authorization: `Bearer ${model.apiKey}`, 'x-team': 'billing' });
  // With no tools on offer, OpenAI refuses a tool_choice.
  expect(body).toEqual({
    model: 'gpt-4o',
    temperature: 0,
    stream: true,
    stream_options: { include_usage: true },
    messages: [{ role: 'user', content: 'Go.' }],
  });
});

test('each request begins with the bytes of the one before', async () => {
  const { engine, server } = await connect([callEcho, callEcho, 'Done.'], {}, { systemPrompt: 'Be brief.' });
  await engine.runResponse('Go.');
  const [first, second, third] = server.requests.map(({ body }) => JSON.stringify(body).slice(0, -']}'.length));
  expect(second.startsWith(first) && third.startsWith(second)).toBe(true);
});

test('without streaming the text is heard once', async () => {
  const { engine, server, events } = await connect([callEcho, 'Three words here.']);
  const result = await engine.runResponse('Go.', { streaming: false });
  expect(result).toMatchObject({ text: 'Three words here.', toolResults: [{ result: { n: 1 } }] });
  expect(server.requests.map(({ body }) => body.stream)).toEqual([false, false]);
  expect(ofType(events, 'text_delta').map(({ text }) => text)).toEqual(['Three words here.']);
});

test('a history that OpenAI would refuse is made acceptable', async () => {
  const { engine, server } = await connect(['Fine.']);
  expect((await engine.turn(foreignHistory, 'Half a pair: \ud83d')).status).toBe('completed');
  const [{ messages, prompt }] = server.requests;
  expect(messages[2].tool_calls[0].function).toEqual({ name: 'multi_tool', arguments: '{}' });
  expect(prompt).toBe('Half a pair: \ufffd');
});

describe('the output limit', () => {
  test.each([
    [{ max_tokens: 9000, n_predict: 9000 }, 50],
    [{ max_completion_tokens: 9000 }, 50],
    [{ max_completion_tokens: 20 }, 20],
  ])('under the params %j is %i, in the spelling that Ollama obeys', async (params, limit) => {
    const { engine, server } = await connect(['Hi.'], { maxOutputTokens: 50, params });
    await engine.runResponse('Go.');
    const limits = Object.entries(server.requests[0].body).filter(([field]) => /tokens|predict/.test(field));
    expect(limits).toEqual([['max_tokens', limit]]);
  });

  test('keeps its spelling when the server dislikes only its value', async () => {
    const script = [reject("'max_tokens' or 'max_completion_tokens' is too large: 9000")];
    const { engine, server } = await connect(script, { maxOutputTokens: 9000 });
    expect((await engine.runResponse('Go.')).error?.code).toBe('bad_request');
    server.assertDone();
  });
});

describe('a request that is refused for its form', () => {
  const picky = ({ body }) => {
    if (body.stream_options) return reject('Extra inputs are not permitted: stream_options', 422);
    if (body.max_tokens) return reject("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.");
    return 'Hi.';
  };

  test('is sent again without using a retry, and the form is remembered', async () => {
    const { engine, server } = await connect(picky, { maxOutputTokens: 50 }, { retry: { attempts: 1 } });
    expect((await engine.runResponse('Go.')).status).toBe('completed');
    await engine.runResponse('Again.');
    expect(server.requests.map(({ body }) => body.max_completion_tokens)).toEqual([undefined, undefined, 50, 50]);
  });

  test('is mended for every engine that sent it at once', async () => {
    const { engine } = await connect(picky, { maxOutputTokens: 50 }, { retry: { attempts: 1 } });
    const children = await Promise.all(Array.from({ length: 10 }, () => engine.spawnChild()));
    const results = await Promise.all(children.map((child) => child.runResponse('Go.')));
    expect(results.map(({ text }) => text)).toEqual(Array(10).fill('Hi.'));
  });

  test('leaves nothing remembered if the new form fails too', async () => {
    const quoting = reject('Bad temperature in {"stream_options": {}}');
    const { engine, server } = await connect([quoting, quoting, 'Hi.']);
    expect((await engine.runResponse('Go.')).error?.code).toBe('bad_request');
    await engine.runResponse('Again.');
    expect(server.requests.map(({ body }) => 'stream_options' in body)).toEqual([true, false, true]);
  });
});

describe.each([
  ['known by its name', true],
  ['behind an alias', false],
])('a model %s', (_, named) => {
  async function converse(name, fault) {
    const script = (request) => (fault(request) ? reject(fault(request)) : 'Fine.');
    const { engine, server } = await connect(script, { name: named ? name : 'alias' });
    expect((await engine.turn(foreignHistory, 'Two.')).text).toBe('Fine.');
    expect(server.requests).toHaveLength(named ? 1 : 2);
    return server.requests.at(-1).messages;
  }

  test('from Mistral never sees the user speak straight after a tool', async () => {
    const messages = await converse(
      'mistral-large-latest',
      (request) => request.messages.at(-2).role === 'tool' && "Unexpected role 'user' after role 'tool'",
    );
    expect(messages[3].tool_call_id).toMatch(/^[a-z\d]{9}$/i);
  });

  test('from DeepSeek gets reasoning_content on messages that had none', async () => {
    await converse(
      'deepseek-reasoner',
      ({ messages }) =>
        messages.some((message) => message.role === 'assistant' && !('reasoning_content' in message)) &&
        'Missing `reasoning_content` field in the assistant message',
    );
  });
});

describe('what a provider needs back goes back:', () => {
  async function replayed(raw, next = ['Done.']) {
    const { engine, server } = await connect([{ raw: [...raw, DONE] }, ...next]);
    const result = await engine.runResponse('Go.');
    server.assertDone();
    return { message: server.requests.at(-1).messages[1], result };
  }
  const call = fragment(0, 'a', 'echo', '{}');

  test.each(['Hm.', ''])('reasoning_content of %j', async (reasoning_content) => {
    expect((await replayed([chunk({ reasoning_content }), call])).message).toMatchObject({ reasoning_content });
  });

  test('but not reasoning_content to a server that refuses it', async () => {
    const next = [reject("property 'reasoning_content' is unsupported"), 'Done.'];
    const { message } = await replayed([chunk({ reasoning_content: 'Hm.' }), call], next);
    expect(message).not.toHaveProperty('reasoning_content');
  });

  test('reasoning_details, with their fragments joined', async () => {
    const detail = (fields) => chunk({ reasoning_details: [{ type: 'reasoning.text', index: 0, ...fields }] });
    const sealed = { type: 'reasoning.encrypted', data: 'xyz' };
    const details = [detail({ text: 'Let me ' }), detail({ text: 'see.' }), detail({ signature: 'sig' })];
    const { message } = await replayed([...details, chunk({ reasoning_details: [sealed] }), call]);
    expect(message.reasoning_details).toEqual([
      { type: 'reasoning.text', index: 0, text: 'Let me see.', signature: 'sig' },
      sealed,
    ]);
  });

  test("each call's thought signature, and only to the model that made it", async () => {
    const extra_content = { google: { thought_signature: 'sig' } };
    const { message, result } = await replayed([
      fragment(0, 'a', 'echo', '{}', { extra_content }),
      fragment(1, 'b', 'echo', '{}'),
    ]);
    expect(message.tool_calls.map((sent) => sent.extra_content)).toEqual([extra_content, undefined]);

    const other = await connect(['Hi.'], { name: 'gpt-4.1' });
    await other.engine.turn(result.messages, 'And you?');
    expect(other.server.requests[0].messages[1].tool_calls[0]).not.toHaveProperty('extra_content');
  });

  test("a stand-in for the signature of another model's call", async () => {
    const { message } = await replayed([call], [reject('Function call is missing a thought_signature.'), 'Done.']);
    expect(message.tool_calls[0].extra_content.google.thought_signature).toBe('skip_thought_signature_validator');
  });
});
