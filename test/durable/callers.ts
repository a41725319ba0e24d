// The three ways to call a model under a budget, behind one interface, so that one test can hold for them all.
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import OpenAI from 'openai';
import { instrument } from 'rookery';
import { serve, start, tempDir } from '../support/harness.js';

export const CALLERS = ['engine', 'adapter', 'item'];

export function withEachLedger(callers) {
  return callers.flatMap((caller) => ['in memory', 'in a file'].map((ledger) => ({ caller, ledger })));
}

/** A dollar for each thousand output tokens, and nothing for input. */
export const BY_OUTPUT = { inputPerM: 0, outputPerM: 1_000 };

/** A whole reply with exactly this `usage`, streamed if the request asks for that. */
export function metered({ body }, usage, fields = {}) {
  const message = { role: 'assistant', content: 'Rooks nest high.'.repeat(25) };
  const choices = [{ index: 0, [body.stream ? 'delta' : 'message']: message, finish_reason: 'stop' }];
  const json = JSON.stringify({ choices, usage, ...fields });
  return { raw: [body.stream ? `data: ${json}\n\ndata: [DONE]\n\n` : json] };
}

function adapterFor(client, { name, maxOutputTokens, contextWindow }) {
  return {
    name,
    maxOutputTokens,
    contextWindow,
    async *stream(request) {
      const messages = [{ role: 'user', content: request.messages.at(-1).content }];
      const body = { model: name, messages, max_tokens: request.maxOutputTokens };
      const { choices, usage } = await client.chat.completions.create(body);
      yield { type: 'text', text: choices[0].message.content };
      yield { type: 'usage', inputTokens: usage.prompt_tokens ?? 0, outputTokens: usage.completion_tokens ?? 0 };
      yield { type: 'finish', reason: choices[0].finish_reason };
    },
  };
}

/**
 * `run(budget, ...prompts)` makes one call for each prompt, all at once, in the run `job`. A prompt that was given before
 * is continued. `restart` replaces the runtime.
 */
export async function callerOf({ caller, ledger }, script, { price = BY_OUTPUT, stream = false, ...given } = {}) {
  const server = await serve(script);
  // A thread remembers refused limits by URL and key, and a later test may be given the same port.
  const model = { ...server.model, apiKey: randomUUID(), name: 'home-made', ...given };
  const pricingMap = price ? { [model.name]: price } : undefined;
  const client = new OpenAI({ baseURL: server.url, apiKey: model.apiKey, maxRetries: 0 });
  const onFile = { ledger: join(tempDir(), 'ledger.db'), threads: caller === 'engine' ? 1 : 0 };
  const options = ledger === 'in a file' ? onFile : { threads: 0 };
  let { runtime } = await start(options);
  let lead = null;
  const children = new Map();

  async function runEngines(budget, prompts) {
    const source = caller === 'adapter' ? { adapter: adapterFor(client, model) } : { model };
    if (lead) await lead.setBudget(budget);
    else lead = await runtime.spawn({ id: 'job', ...source, pricingMap, budget });
    for (const id of prompts) if (!children.has(id)) children.set(id, await lead.spawnChild({ id }));
    return Promise.all(prompts.map((prompt) => children.get(prompt).runTask(prompt, { taskId: prompt })));
  }

  function runItems(budget, prompts) {
    const { completions } = instrument(client, { maxOutputTokens: model.maxOutputTokens }).chat;
    const ask = async (content) => {
      const body = { model: model.name, messages: [{ role: 'user', content }], ...model.params };
      const reply = await (stream ? completions.stream(body).finalChatCompletion() : completions.create(body));
      return reply.choices[0].message.content;
    };
    return runtime.map(prompts, ask, { runId: 'job', key: (prompt) => prompt, concurrency: 10, budget, pricingMap });
  }

  return {
    server,
    run: (budget, ...prompts) => (caller === 'item' ? runItems : runEngines)(budget, prompts),
    limits: () => server.requests.map(({ body }) => body.max_completion_tokens ?? body.max_tokens),
    spent: async () => (await runtime.inspect('job')).usage,
    async restart() {
      await runtime.close();
      ({ runtime } = await start(options));
      lead = null;
      children.clear();
    },
  };
}
