// A request is one that its server takes.
import { tool } from 'rookery';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { resolveModel } from '../../src/models/config.js';
import { serve } from '../support/harness.js';
import { APIS, answer, converse, echoCall, replyIn, spawn } from './streams.js';

afterEach(() => vi.unstubAllEnvs());

const oneCall = (api) => [replyIn(api, { calls: [echoCall(1)] }), replyIn(api, 'Done.')];
const refusal = (message) => answer(400, { error: { message } });

test.each([
  ['chat', 'required', 'auto'],
  ['chat', { type: 'function', function: { name: 'echo' } }, 'auto'],
  ['responses', { type: 'allowed_tools', mode: 'required' }, { type: 'allowed_tools', mode: 'auto' }],
  ['anthropic', { type: 'tool', name: 'echo' }, { type: 'auto' }],
  ['chat', 'none', 'none'],
])("on %s, the tool_choice %j holds for each task's first request", async (api, tool_choice, later) => {
  const script = [...oneCall(api), replyIn(api, 'Bye.')];
  const { engine, server } = await converse(script, { api, params: { tool_choice } });
  await engine.runResponse('Again.');
  expect(server.requests.map(({ body }) => body.tool_choice)).toEqual([tool_choice, later, tool_choice]);
});

describe('the API', () => {
  test.each([
    [{ name: 'gpt-4o' }, 'chat'],
    [{ name: 'gpt-5.2' }, 'chat'],
    [{ name: 'gpt-5.4-mini' }, 'responses'],
    [{ name: 'o3-pro' }, 'responses'],
    [{ name: 'gpt-5.1-codex' }, 'responses'],
    [{ name: 'gpt-5.4', api: 'chat' }, 'chat'],
    [{ name: 'gpt-5.4', baseURL: 'http://127.0.0.1:1/v1' }, 'chat'],
  ])('for %j is %s', (options, api) => {
    vi.stubEnv('OPENAI_BASE_URL', '');
    expect(resolveModel({ ...options, apiKey: 'key' }).api).toBe(api);
  });

  test('becomes Responses when a chat server asks for that, and the params follow', async () => {
    const script = [refusal('Tools with reasoning_effort need /v1/responses.'), ...oneCall('responses')];
    const { ran, server, bodies } = await converse(script, { params: { reasoning_effort: 'high' } });
    expect(ran).toEqual([{ n: 1 }]);
    expect(server.requests.map(({ path }) => path)).toEqual(['/v1/chat/completions', '/v1/responses', '/v1/responses']);
    expect([bodies[2].reasoning, bodies[2].reasoning_effort]).toEqual([{ effort: 'high' }, undefined]);
  });
});

test("ANTHROPIC_AUTH_TOKEN goes to the environment's server as a bearer token, and to no other", async () => {
  const servers = [await serve([replyIn('anthropic', 'Hi.')]), await serve([replyIn('anthropic', 'Hi.')])];
  vi.stubEnv('ANTHROPIC_BASE_URL', servers[0].url);
  vi.stubEnv('ANTHROPIC_AUTH_TOKEN', 'hush-token');
  vi.stubEnv('ANTHROPIC_API_KEY', '');
  for (const { url } of servers) {
    const { engine } = await spawn({ api: 'anthropic', name: 'claude-sonnet-4-5', baseURL: url });
    expect((await engine.runResponse('Go.')).text).toBe('Hi.');
  }
  const sent = servers.map(({ requests: [{ headers }] }) => [headers.authorization, headers['x-api-key']]);
  expect(sent).toEqual([
    ['Bearer hush-token', undefined],
    [undefined, undefined],
  ]);
});

test.each(['messages[1].content must not be null', 'content: Input should be a valid string'])(
  'content beside calls is null until the server says "%s"',
  async (message) => {
    const script = ({ messages, round }) => {
      if (messages.some(({ content }) => content === null)) return refusal(message);
      return round < 2 ? { toolCalls: [{ name: 'echo' }] } : 'Done.';
    };
    const { result, bodies } = await converse(script);
    expect(result.text).toBe('Done.');
    const sent = bodies.slice(1).map(({ messages }) => messages.find(({ tool_calls }) => tool_calls).content);
    expect(sent).toEqual([null, '', '']);
  },
);

test.each(['temperature', 'top_p', 'top_k'])('%s goes to Anthropic under a version that takes it', async (field) => {
  const { result, server } = await converse([replyIn('anthropic', 'Hi.')], {
    api: 'anthropic',
    params: { [field]: 0 },
  });
  expect(result.text).toBe('Hi.');
  expect(server.requests).toMatchObject([{ body: { [field]: 0 }, headers: { 'anthropic-version': '2023-06-01' } }]);
});

describe('cache marks on Chat Completions', () => {
  const marked = ({ messages }) => messages.flatMap(({ role, content }) => (content?.[0]?.cache_control ? role : []));

  test.each([
    ['anthropic/claude-sonnet-4.5', ['system', 'user', 'tool']],
    ['openai/gpt-4o', []],
  ])('for %s are on %j', async (name, roles) => {
    const { bodies } = await converse(oneCall('chat'), { name }, { systemPrompt: 'Be brief.' });
    expect(marked(bodies[1])).toEqual(roles);
  });

  test('are left out once a gateway has refused them', async () => {
    const script = [refusal('Unknown field: cache_control'), ...oneCall('chat')];
    const { bodies } = await converse(script, { name: 'anthropic/claude-sonnet-4.5' });
    expect(bodies.map((body) => marked(body).length > 0)).toEqual([true, false, false]);
  });
});

describe("a tool's schema", () => {
  const form = (kind, field) => ({
    type: 'object',
    properties: { kind: { const: kind }, [field]: { type: 'number' } },
    required: ['kind', field],
  });
  const forms = [form('disc', 'radius'), form('square', 'side')];
  const pair = { type: 'array', items: [{ type: 'number' }, { type: 'string' }], additionalItems: false };
  const toolWith = (parameters, name = 'echo') => tool({ name, description: '', parameters, execute: (args) => args });
  const schemaIn = ({ tools: [sent] }) => sent.function?.parameters ?? sent.parameters ?? sent.input_schema;

  test.each(APIS.flatMap((api) => ['anyOf', 'oneOf'].map((keyword) => [keyword, api])))(
    'with %s at the top goes to %s as one object, and is still enforced',
    async (keyword, api) => {
      const calls = ['side', 'radius'].map((id) => ({ id, name: 'echo', arguments: `{"kind":"disc","${id}":1}` }));
      const script = [replyIn(api, { calls }), replyIn(api, 'Done.')];
      const { ran, bodies } = await converse(script, { api }, { tools: [toolWith({ [keyword]: forms })] });
      expect(ran).toEqual([{ kind: 'disc', radius: 1 }]);
      expect(schemaIn(bodies[0])).toMatchObject({
        type: 'object',
        properties: { kind: { anyOf: [{ const: 'disc' }, { const: 'square' }] }, radius: {}, side: {} },
        required: ['kind'],
        description: expect.stringContaining('{ kind: "disc", radius } or { kind: "square", side }'),
      });
    },
  );

  test.each([
    ['allOf', { allOf: [{ properties: { a: {} }, required: ['a'] }, { required: ['b'] }] }, { required: ['a', 'b'] }],
    ['$ref', { $ref: '#/$defs/disc', $defs: { disc: forms[0] } }, forms[0]],
    [
      'a draft-07 tuple',
      { type: 'object', properties: { pair } },
      { properties: { pair: { prefixItems: pair.items, items: {}, maxItems: 2 } } },
    ],
  ])('with %s is sent in a form that every provider takes', async (_, parameters, sent) => {
    const { bodies } = await converse(['Hi.'], {}, { tools: [toolWith(parameters)] });
    expect(schemaIn(bodies[0])).toMatchObject(sent);
  });

  test('may be one of 128, and no more where that is the limit', async () => {
    const tools = Array.from({ length: 129 }, (_, n) => toolWith(undefined, `t${n}`));
    expect((await converse(['Hi.'], {}, { tools: tools.slice(1) })).result.text).toBe('Hi.');
    await expect(converse([], {}, { tools })).rejects.toThrow(/129 tools, and gpt-4o takes at most 128/);
    const other = await converse([replyIn('anthropic', 'Hi.')], { api: 'anthropic', name: 'claude' }, { tools });
    expect(other.result.text).toBe('Hi.');
  });
});

const schemaTool = (parameters) => ({ tools: [{ name: 't', parameters }] });
const turn = (...content) => ({ messages: [{ role: 'user', content }] });

test.each([
  ['chat/completions', { tool_choice: 'auto' }, /tool_choice is only allowed/],
  ['chat/completions', { tools: [{ function: { name: 't', parameters: { oneOf: [] } } }] }, /oneOf at the top/],
  ['responses', schemaTool({ properties: { a: { type: 'array', items: [] } } }), /needs prefixItems/],
  ['responses', { input: [{ role: 'assistant', content: 'Hi.' }] }, /without type: 'message'/],
  ['responses', { input: [{ type: 'function_call', call_id: 'a' }] }, /call a has no result/],
  ['messages', { max_tokens: undefined }, /max_tokens is required/],
  ['messages', { temperature: 1 }, /temperature is not supported/],
  ['messages', turn({ type: 'text', text: ' ' }), /text block is blank/],
  ['messages', turn(...Array(5).fill({ type: 'text', text: 'a', cache_control: {} })), /At most 4 blocks/],
  ['messages', turn({ type: 'tool_result', tool_use_id: 'a' }), /answers no tool call/],
])('at /%s the scripted server refuses %j', async (path, fields, reason) => {
  const server = await serve([]);
  const body = JSON.stringify({ model: 'm', max_tokens: 9, ...fields });
  const headers = { 'anthropic-version': '2026-10-21' };
  const response = await fetch(`${server.url}/${path}`, { method: 'POST', headers, body });
  expect([response.status, (await response.json()).error.message]).toEqual([400, expect.stringMatching(reason)]);
});
