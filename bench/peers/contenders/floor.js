// The least that any library must do: node:http and a loop, with no checks, retries, events or storage.
import { once } from 'node:events';
import { Agent, request } from 'node:http';
import { TOOL, work } from '../kit.js';

export function open({ model }) {
  const url = `${model.baseURL}/chat/completions`;
  const agent = new Agent({ keepAlive: true, maxFreeSockets: Number.POSITIVE_INFINITY });
  const headers = { 'content-type': 'application/json', authorization: `Bearer ${model.apiKey}` };
  const tools = [{ type: 'function', function: TOOL }];

  async function complete(messages, onDelta) {
    const sending = request(url, { method: 'POST', agent, headers });
    sending.end(JSON.stringify({ model: model.name, messages, tools, stream: true }));
    const [response] = await once(sending, 'response');
    const reply = { role: 'assistant', content: '' };
    let rest = '';
    response.setEncoding('utf8').on('data', (text) => {
      const events = (rest + text).split('\n\n');
      rest = events.pop();
      for (const event of events) {
        if (event === 'data: [DONE]') return;
        const { content, tool_calls: calls } = JSON.parse(event.slice('data: '.length)).choices[0].delta;
        if (content) {
          reply.content += content;
          onDelta(content);
        }
        if (calls?.[0].id) reply.tool_calls = calls;
        else if (calls) reply.tool_calls[0].function.arguments += calls[0].function.arguments;
      }
    });
    await once(response, 'end');
    return reply;
  }

  async function answer(messages, job, onDelta) {
    messages.push({ role: 'user', content: job });
    for (;;) {
      const reply = await complete(messages, onDelta);
      messages.push(reply);
      const [call] = reply.tool_calls ?? [];
      if (!call) return reply.content;
      messages.push({ role: 'tool', tool_call_id: call.id, content: work(JSON.parse(call.function.arguments)) });
    }
  }

  const histories = new Map();
  return {
    run: (job, onDelta) => answer([], job, onDelta),
    post(id, job, onDelta) {
      if (!histories.has(id)) histories.set(id, []);
      return answer(histories.get(id), job, onDelta);
    },
  };
}
